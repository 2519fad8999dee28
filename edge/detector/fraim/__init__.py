"""Bruce, Shi and Tsotsos's fast recurrent attention by information maximisation: docs/how-it-works/fraim.md."""
