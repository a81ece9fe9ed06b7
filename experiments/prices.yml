# Put in your own figures and run `inferbook book --no-measure`: every cost changes, and nothing is measured again.
currency: $
monthly_cost: 2800  # of the whole server. This is an illustration in "Self-Hosted LLM Inference", not a quote
gpus: 2             # in that server; a configuration pays for as many as it uses
utilization: 0.3    # mean throughput over peak throughput, for costs that assume no particular traffic; from the same article

# The figures below are made-up examples, and the report says so until you remove each `example` line.

owned:  # the same server, bought. Remove `monthly_cost` to price the whole report by this
  example: true
  purchase: 36000
  years: 3          # of depreciation
  power_kw: 2.0     # mean draw at the wall; `inferbook room` gives the peak
  electricity: 0.2  # per kWh
  pue: 1.4
  hosting: 400      # a month: rack, network and upkeep

task:  # its lengths are also those of the shared endpoint on the first page and in the calculator
  example: true
  input_len: 8k     # of one request
  output_len: 1k
  requests: 10      # in one attempt at a task
  success_rate: 70%

activity:  # the shared endpoint's traffic. It also turns a rate of requests into a number of users
  example: true
  users: 100
  requests_per_hour: 30  # of one user, during working hours
  hours_per_month: 176   # working hours: 22 days of 8

api:  # per million tokens
  example: true
  input_price: 0.3
  cached_input_price: 0.03
  output_price: 2.0
