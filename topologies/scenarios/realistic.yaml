# Replies take as long as a hosted model's do, and nothing goes wrong. It fits any team.
#
#   remuda load topologies/swarm.yaml --scenario topologies/scenarios/realistic.yaml --price 0.25,2
version: 1

models:
  "*":
    latency: 800ms p95 2.5s # to the first token
    per_token: 1ms..2ms

tools:
  "*": {latency: 50ms..300ms}
