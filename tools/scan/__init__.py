"""What `farwatch scan` keeps of a run, and its HTML report."""
