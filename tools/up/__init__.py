"""`farwatch up`: cameras, a broker and the hub on one machine, as the programs that run anywhere else."""
