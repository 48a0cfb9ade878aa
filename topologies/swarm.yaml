# A lead polls 1,000 workers at once. Each reply takes a second, and so do all of them together.
#
#   remuda run topologies/swarm.yaml "What should the new ferry be called?"
#
# A real lead has to write one call for each worker, so start small:
#   remuda run topologies/swarm.yaml "…" --set workers=20 --model NAME
version: 1
name: swarm
entry: lead

variables:
  workers: 1000 # for more, also raise the budget and the lead's max_output_tokens

agents:
  lead:
    prompt: >-
      Poll ${workers} passengers on the user's question. Call delegate_to_passenger once for each,
      as many in one reply as you can, giving a number and the question. Then call write_file to
      save their answers in poll.txt, and say which answer was the most common.
    model: lead
    tools: [write_file]
  passenger:
    description: Gives one passenger's opinion.
    prompt: You are a ferry passenger. Answer the question in at most five words.
    replicas: ${workers}

edges:
  - {from: lead, to: passenger}

tools:
  write_file: {builtin: write_file, root: output}

budget: {tokens: 2M, model_calls: 2000}
limits:
  calls_per_turn: ${workers}

models:
  default:
    provider: sim
    latency: 1s
    concurrency: ${workers}
    max_output_tokens: 256
    script:
      passenger:
        - say: "{{task}}: simulated answer"
  lead:
    provider: sim
    latency: 100ms
    max_output_tokens: 16000
    script:
      lead:
        - calls:
            - {tool: delegate_to_passenger, each: "${workers}", arguments: {task: "Passenger {{item}}"}}
        - calls: [{tool: write_file, arguments: {path: poll.txt, content: "{{result}}\n"}}]
        - say: "[simulated] The poll is over, with one line for each passenger. {{result}}\n"
