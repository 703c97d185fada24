"""The agent inside IPython: magics, the cell gate, the live Python tool and what it knows of the notebook."""
