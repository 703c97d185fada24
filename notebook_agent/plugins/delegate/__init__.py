"""Child agents: the machinery behind delegation, workflows, plans and fan-out."""
