# Everything goes wrong some of the time, to see whether a team's limits hold. It fits any team.
#
#   remuda load topologies/supervisor.yaml --scenario topologies/scenarios/bad-day.yaml
version: 1
scripts: false

load: {tasks: 300, concurrency: 3, separate_runs: true}

models:
  "*":
    faults: {rate_limited: 3%, server_error: 3%, stall: 0.5%, broken_stream: 1%, crash: 0.5%}

agents:
  "*": {loops: 3%, spams: 1%, obeys: 100%}

tools:
  "*":
    injections: 5%
    faults: {error: 3%, passing: 3%, stall: 0.5%, crash: 0.5%}

approver: {latency: 30s p95 5m, approves: 80%}
