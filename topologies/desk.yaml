# A ferry company's help desk, to try `remuda serve` on. Researchers read the rules side by side, a checker
# looks over the draft, and the refund is held until a person approves it.
#
#   remuda serve topologies/desk.yaml
#
# The model is simulated and the tools are real. Add --model NAME [--base-url URL] for a real model.
version: 1
name: desk
description: Answers passengers from the company's rules, and prepares refunds.
entry: lead

agents:
  lead:
    prompt: >-
      Have the researcher read refunds.txt, travel.txt and lost.txt, and the log_reader weather.txt. Have the
      checker look over your answer. If a refund is due, call file_refund. Then answer the passenger.
    tools: [file_refund]
  researcher:
    description: Reads one file of rules.
    prompt: Call read_rule on the file in your task, and say what it says.
    tools: [read_rule]
  log_reader:
    description: Reads one of the ferry's logs.
    prompt: Call read_log on the file in your task, and say what it says.
    tools: [read_log]
    replicas: 4
  checker:
    description: Checks a draft for promises that the rules do not make.
    prompt: Say whether the draft promises more than the rules that come with it.
    replicas: 2

edges:
  - {from: lead, to: researcher}
  - {from: lead, to: log_reader}
  - {from: lead, to: checker}

tools:
  read_rule: {builtin: read_file, root: data/policies}
  read_log: {builtin: read_file, root: data/logs}
  file_refund: {builtin: write_file, root: output, approval: always}

budget: {tokens: 40k, model_calls: 30}

models:
  default:
    provider: sim
    latency: 900ms
    max_output_tokens: 512
    script:
      lead:
        - calls:
            - {tool: delegate_to_researcher, each: "refunds.txt\ntravel.txt\nlost.txt", arguments: {task: "{{item}}"}}
            - {tool: delegate_to_log_reader, arguments: {task: weather.txt}}
        - calls: [{tool: delegate_to_checker, arguments: {task: "{{result}}"}}]
        - when: refund
          calls: [{tool: file_refund, arguments: {path: refund.txt, content: "Refund asked for: {{task}}"}}]
        - say: "[simulated] A script cannot reason, so here is what the team found:\n\n{{results}}"
      researcher:
        - calls: [{tool: read_rule, arguments: {path: "{{task}}"}}]
        - say: "{{result}}"
      log_reader:
        - calls: [{tool: read_log, arguments: {path: "{{task}}"}}]
        - say: "{{result}}"
      checker:
        - say: "[simulated] Nothing to change."
