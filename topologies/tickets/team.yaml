# Sorts each row of a help desk's export into a typed result, under a limit in dollars. Each member of the
# result gets a column of the output. If it is stopped or killed, `remuda resume last` goes on.
#
#   remuda run topologies/tickets/team.yaml --inputs topologies/tickets/export.csv --output sorted.csv \
#     --column "id=Ticket ID" --column task=Subject --column task=Description
#
# For a real model, add --model NAME --price IN,OUT. `remuda load` takes the same, and forecasts the cost.
version: 1
name: tickets
entry: sorter

agents:
  sorter:
    prompt: Sort the passenger's ticket. It is urgent only if someone may be in danger, or is stranded.
    replicas: 32
    returns:
      type: object
      properties:
        category: {enum: [billing, lost_property, travel]}
        urgent: {type: boolean}
        summary: {type: string, maxLength: 200}
      required: [category, urgent, summary]
      additionalProperties: false

budget: {usd: 5}

models:
  default:
    # Each request reserves this much, and one that a kill cuts off is charged it. So keep it near the need.
    max_output_tokens: 256
    price: {input: 0.25, output: 2}
    provider: sim
    latency: 200ms
    script:
      sorter:
        - {when: refund, say: '{"category": "billing", "urgent": false, "summary": "[simulated] A refund."}'}
        - {when: lost, say: '{"category": "lost_property", "urgent": false, "summary": "[simulated] A lost thing."}'}
        - {when: stranded, say: '{"category": "travel", "urgent": true, "summary": "[simulated] No way home."}'}
        - say: '{"category": "travel", "urgent": false, "summary": "[simulated] A question."}'
