# Tickets arrive faster and faster, until the help desk cannot keep up. Its provider has a short outage.
#
#   remuda load topologies/triage.yaml --scenario topologies/scenarios/rush-hour.yaml \
#     --price 0.25,2 --report rush-hour.html
version: 1
scripts: false

load:
  ramps:
    - {to: 2.2/s, over: 10m}
    - {to: 2.2/s, over: 5m}
    - {to: 0/s, over: 5m}
  arrivals: random
  separate_runs: true # each ticket has the team's budget to itself

models:
  default:
    latency: 500ms p95 1.5s
    per_token: 15ms
    token_rate: 400k/min
    faults: {server_error: 1%, broken_stream: 0.2%}
    outages: [{at: 4m, lasts: 8s}]

agents:
  desk:
    routes: {billing: 20%, lost_property: 10%, travel: 70%}

thresholds:
  - p95(task) < 3m
  - failed < 1%
