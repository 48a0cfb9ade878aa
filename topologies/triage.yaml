# A front desk hands each ticket to a specialist, whose answer goes straight to the customer.
#
#   remuda run topologies/triage.yaml "I lost my scarf."
#   remuda run topologies/triage.yaml --inputs topologies/tickets.csv
version: 1
name: triage
entry: desk

agents:
  desk:
    prompt: Do not answer the ticket. Hand it off to the one specialist that fits, with its whole text as the task.
  billing:
    description: Refunds and charges.
    prompt: Call read_file on refunds.txt, then answer the ticket from it in two sentences.
    tools: [read_file]
  lost_property:
    description: Things left on board.
    prompt: Call read_file on lost.txt, then answer the ticket from it in two sentences.
    tools: [read_file]
  travel:
    description: Times, luggage, pets and anything else.
    prompt: Call read_file on travel.txt, then answer the ticket from it in two sentences.
    tools: [read_file]

edges:
  - {from: desk, to: billing, kind: handoff}
  - {from: desk, to: lost_property, kind: handoff}
  - {from: desk, to: travel, kind: handoff}

tools:
  read_file: {builtin: read_file, root: data/policies}

budget: {tokens: 500k}

models:
  default:
    provider: sim
    latency: 200ms
    max_output_tokens: 512
    script:
      desk:
        - {when: refund, calls: [{tool: handoff_to_billing, arguments: {task: "{{task}}"}}]}
        - {when: lost, calls: [{tool: handoff_to_lost_property, arguments: {task: "{{task}}"}}]}
        - calls: [{tool: handoff_to_travel, arguments: {task: "{{task}}"}}]
      billing:
        - calls: [{tool: read_file, arguments: {path: refunds.txt}}]
        - say: "[simulated] From billing: {{result}}"
      lost_property:
        - calls: [{tool: read_file, arguments: {path: lost.txt}}]
        - say: "[simulated] From lost property: {{result}}"
      travel:
        - calls: [{tool: read_file, arguments: {path: travel.txt}}]
        - say: "[simulated] From travel: {{result}}"
