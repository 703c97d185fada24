"""Forty questions, each with the code that answers it. The two halves share no table."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Task:
    """`solve` takes the tables by name. Where the answer is a name, `among` is the column of its rivals."""

    question: str
    solve: Callable[..., Any]
    among: str = ""

    @property
    def tables(self) -> list[str]:
        return list(inspect.signature(self.solve).parameters)

    @property
    def prompt(self) -> str:
        return f"Using {' and '.join(f'`{name}`' for name in self.tables)}: {self.question}"


def _year(dates: pd.Series) -> pd.Series:
    return pd.to_datetime(dates).dt.year


def _growth(values: pd.Series) -> float:
    return 100 * (values.iloc[-1] / values.iloc[0] - 1)


def _longest_run(flags: pd.Series) -> int:
    return flags.groupby((~flags).cumsum()).sum().max()


# In each half, seven need one operation, eight need two or a look at the values, and five need more.
TUNE = [
    Task("what is the median weight of a car?", lambda cars: cars.Weight_in_lbs.median()),
    Task("how many cars have no fuel economy recorded?", lambda cars: cars.Miles_per_Gallon.isna().sum()),
    Task(
        "on how many days was there more than 20 mm of precipitation?",
        lambda weather: (weather.precipitation > 20).sum(),
    ),
    Task(
        "which mammal has the longest REM sleep?",
        lambda mammals: mammals.name[mammals.sleep_rem.idxmax()],
        "name",
    ),
    Task(
        "which variety has the highest mean yield?",
        lambda barley: barley.groupby("variety")["yield"].mean().idxmax(),
        "variety",
    ),
    Task(
        "what is the correlation between flipper length and body mass?",
        lambda penguins: penguins["Flipper Length (mm)"].corr(penguins["Body Mass (g)"]),
    ),
    Task(
        "what is the standard deviation of the personal savings rate?",
        lambda economics: economics.psavert.std(),
    ),
    Task(
        "what is the mean horsepower of Japanese cars?",
        lambda cars: cars[cars.Origin == "Japan"].Horsepower.mean(),
    ),
    Task(
        "what is the mean body mass of female Gentoo penguins?",
        lambda penguins: penguins[penguins.Species.str.startswith("Gentoo") & (penguins.Sex == "FEMALE")][
            "Body Mass (g)"
        ].mean(),
    ),
    Task(
        "how many hours do carnivores sleep in total, on average?",
        lambda mammals: mammals[mammals.vore == "carni"].sleep_total.mean(),
    ),
    Task(
        "what was the total precipitation in 2014?",
        lambda weather: weather[_year(weather.date) == 2014].precipitation.sum(),
    ),
    Task(
        "what was Apple's mean price in 2008?",
        lambda stocks: stocks[(stocks.symbol == "AAPL") & (_year(stocks.date) == 2008)].price.mean(),
    ),
    Task(
        "what percentage of the cars with 4 cylinders come from Europe?",
        lambda cars: 100 * (cars[cars.Cylinders == 4].Origin == "Europe").mean(),
    ),
    Task(
        "which mammal has the largest brain for its body weight?",
        lambda mammals: mammals.name[(mammals.brainwt / mammals.bodywt).idxmax()],
        "name",
    ),
    Task(
        "on how many foggy days was the temperature range above 10 degrees?",
        lambda weather: ((weather.weather == "fog") & (weather.temp_max - weather.temp_min > 10)).sum(),
    ),
    Task(
        "at which site did the mean yield rise from 1931 to 1932?",
        lambda barley: barley.pivot_table("yield", "site", "year").diff(axis=1)[1932].idxmax(),
        "site",
    ),
    Task(
        "by what percentage did IBM's price change from its first month to its last?",
        lambda stocks: _growth(stocks[stocks.symbol == "IBM"].price),
    ),
    Task(
        "how long, in days, was the longest run of days with no precipitation?",
        lambda weather: _longest_run(weather.precipitation == 0),
    ),
    Task(
        "how many penguins are heavier than the mean of their own species?",
        lambda penguins: (
            penguins["Body Mass (g)"] > penguins.groupby("Species")["Body Mass (g)"].transform("mean")
        ).sum(),
    ),
    Task(
        "what was Amazon's mean price over the months in which the personal savings rate was above 5?",
        lambda stocks, economics: stocks[
            (stocks.symbol == "AMZN")
            & pd.to_datetime(stocks.date).isin(pd.to_datetime(economics[economics.psavert > 5].date))
        ].price.mean(),
    ),
]

REPORT = [
    Task("what is the median price of a diamond?", lambda diamonds: diamonds.price.median()),
    Task("how many rows have no number of listings?", lambda housing: housing.listings.isna().sum()),
    Task("how many airports lie north of latitude 60?", lambda airports: (airports.latitude > 60).sum()),
    Task(
        "which county has the highest percentage of people with a college education?",
        lambda midwest: midwest.county[midwest.percollege.idxmax()],
        "county",
    ),
    Task(
        "which manufacturer has the lowest mean highway mileage?",
        lambda mpg: mpg.groupby("manufacturer").hwy.mean().idxmin(),
        "manufacturer",
    ),
    Task(
        "what is the correlation between engine displacement and city mileage?",
        lambda mpg: mpg.displ.corr(mpg.cty),
    ),
    Task("what is the 90th percentile of monthly pork production?", lambda meat: meat.pork.quantile(0.9)),
    Task(
        "what is the total population of Michigan?",
        lambda midwest: midwest[midwest.state == "MI"].poptotal.sum(),
    ),
    Task(
        "what is the mean city mileage of SUVs with four-wheel drive?",
        lambda mpg: mpg[(mpg["class"] == "suv") & (mpg.drv == "4")].cty.mean(),
    ),
    Task(
        "what is the mean price per carat of diamonds with an ideal cut?",
        lambda diamonds: (diamonds.price / diamonds.carat)[diamonds.cut == "Ideal"].mean(),
    ),
    Task("how much beef was produced in 1990?", lambda meat: meat[_year(meat.date) == 1990].beef.sum()),
    Task(
        "how many homes were sold in Austin in 2010?",
        lambda housing: housing[(housing.city == "Austin") & (housing.year == 2010)].sales.sum(),
    ),
    Task(
        "what percentage of the cars have a manual transmission?",
        lambda mpg: 100 * mpg.trans.str.startswith("manual").mean(),
    ),
    Task(
        "in how many months of 2008 to 2012 did nonfarm employment fall?",
        lambda employment: (
            _year(employment.month).between(2008, 2012) & (employment.nonfarm_change < 0)
        ).sum(),
    ),
    Task(
        'how many airports in Texas have "Municipal" in their name?',
        lambda airports: ((airports.state == "TX") & airports.name.str.contains("Municipal")).sum(),
    ),
    Task(
        "what percentage of all generation in 2016 came from renewables?",
        lambda power: (
            100
            * power[_year(power.year) == 2016]
            .set_index("source")
            .net_generation.pipe(lambda by: by["Renewables"] / by.sum())
        ),
    ),
    Task(
        "which city's total sales grew by the largest number from 2011 to 2014?",
        lambda housing: (
            housing.pivot_table("sales", "city", "year", "sum").pipe(lambda by: by[2014] - by[2011]).idxmax()
        ),
        "city",
    ),
    Task(
        "how long, in months, was the longest run of months in which construction employment fell?",
        lambda employment: _longest_run(employment.construction.diff() < 0),
    ),
    Task(
        "how many diamonds cost more than twice the median price of their own color?",
        lambda diamonds: (diamonds.price > 2 * diamonds.groupby("color").price.transform("median")).sum(),
    ),
    Task(
        "how many airports are in the states that `midwest` covers?",
        lambda airports, midwest: airports.state.isin(midwest.state).sum(),
    ),
]
