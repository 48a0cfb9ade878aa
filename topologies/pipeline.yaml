# A passenger's message goes through fixed stages. The runtime follows each `next` edge, so no
# model can skip one, and the sorter's typed answer picks the branch.
#
#   remuda run topologies/pipeline.yaml "May I bring a bicycle?"
#   remuda run topologies/pipeline.yaml "There is smoke on the car deck."
version: 1
name: pipeline
entry: sorter

agents:
  sorter:
    prompt: Decide whether the passenger's message is urgent, which means that someone may be in danger.
    returns:
      type: object
      properties: {urgent: {type: boolean}}
      required: [urgent]
      additionalProperties: false
  alarm:
    prompt: The passenger's message is urgent. Write a one-line alert about it for the captain.
  writer:
    prompt: Call read_file on travel.txt, then draft a short reply to the passenger's message.
    tools: [read_file]
  editor:
    prompt: You are given a draft reply to a passenger. Make it clear and polite, and answer with the reply alone.

# The first `next` edge whose condition holds is followed. `history` passes the message along.
edges:
  - {from: sorter, to: alarm, kind: next, when: json.urgent, history: true}
  - {from: sorter, to: writer, kind: next, history: true}
  - {from: writer, to: editor, kind: next}

tools:
  read_file: {builtin: read_file, root: data/policies}

budget: {tokens: 100k}

models:
  default:
    provider: sim
    latency: 200ms
    max_output_tokens: 512
    script:
      sorter:
        - {when: smoke, say: '{"urgent": true}'}
        - say: '{"urgent": false}'
      alarm:
        - say: "[simulated] Captain, a passenger's message was sorted as {{task}}.\n"
      writer:
        - calls: [{tool: read_file, arguments: {path: travel.txt}}]
        - say: "{{result}}"
      editor:
        - say: "[simulated] Thank you for writing. {{task}}"
