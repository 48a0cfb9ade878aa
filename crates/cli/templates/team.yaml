# A lead has a reader look at each file in notes/, then answers.
#
#   remuda run team.yaml "What is due on Friday?"                the simulated model
#   remuda run team.yaml "What is due on Friday?" --model NAME   a real one
#   remuda check team.yaml                                       after each change
version: 1
name: starter
entry: lead # the agent that gets your task

agents:
  lead:
    prompt: >-
      Answer the user's question from their notes. Call list_files. Then call
      delegate_to_reader once for each file, giving the file's name and the question.
      Then answer in a few sentences.
    tools: [list_files] # an agent can call only what is listed here
  reader:
    description: Reads one file and says what it holds about a question. # what the lead is told
    prompt: Call read_file on the file that your task names, then answer from it briefly.
    tools: [read_file]
    replicas: 4 # how many of its tasks work at once

# Messages travel along these edges and no others.
edges:
  - {from: lead, to: reader}

# A file tool cannot leave its root, which is relative to this file.
tools:
  list_files: {builtin: list_files, root: notes}
  read_file: {builtin: read_file, root: notes}

# Hard limits on a run, shared by all of its agents.
budget:
  tokens: 200k
  time: 10m

models:
  default:
    # To stay on a real model, replace the rest of this file with:
    #   provider: openai-chat
    #   model: NAME
    #   base_url: http://127.0.0.1:8080/v1   # leave out for OpenAI
    #   api_key_env: MY_KEY                  # leave out if the server needs no key
    provider: sim
    latency: 200ms
    script: # each agent's replies, one a turn; the tools that they call are real
      lead:
        - calls: [{tool: list_files}]
        - calls: [{tool: delegate_to_reader, each: "{{result}}", arguments: {task: "{{item}}"}}]
        - say: "[simulated] A script cannot answer, but this is what the readers found.\n\n{{result}}"
      reader:
        - calls: [{tool: read_file, arguments: {path: "{{task}}"}}]
        - say: "{{task}}: {{result}}"
