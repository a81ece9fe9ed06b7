# Put in your own figures and run `make html`: every cost changes, and nothing is measured again.
currency: $
monthly_cost: 2800  # of the whole server. This one is the two-card article's illustration, not a quote
gpus: 2             # in that server; a configuration pays for as many as it uses
utilization: 0.3    # the share of peak throughput that you expect to use; also the article's
