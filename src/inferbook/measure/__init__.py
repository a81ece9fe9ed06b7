"""One server start and one workload: the machine, engines, checkpoints and the load client."""
