"""Bruce, Shi and Tsotsos's fast recurrent attention by information maximisation. docs/fraim.md describes it."""
