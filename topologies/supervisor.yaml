# A lead has readers go through a ferry's logs side by side, then writes a report.
#
#   remuda run topologies/supervisor.yaml "Why was the ferry late on Monday?"
#
# The model is simulated and the tools are real: edit a file in data/logs, and the answer and
# output/report.md change. Add --model NAME [--base-url URL] for a real model.
version: 1
name: supervisor
entry: lead

agents:
  lead:
    prompt: >-
      You cannot read files. First call delegate_to_reader three times, with the tasks
      "Read weather.txt", "Read engine.txt" and "Read crew.txt".
      Then call write_file to save your answer in report.md.
      Then answer the question in one sentence.
    tools: [write_file]
  reader:
    description: Reads one file.
    prompt: >-
      The files are weather.txt, engine.txt and crew.txt.
      Call read_file on the file in your task. Then say what it says.
    tools: [read_file]
    replicas: 3

edges:
  - {from: lead, to: reader}

tools:
  read_file: {builtin: read_file, root: data/logs}
  write_file:
    builtin: write_file
    root: output
    accepted: {untrusted: "The report quotes the logs. It stays in output/, labelled untrusted."}

budget: {tokens: 100k}
limits: {turns: 8}

models:
  default:
    provider: sim
    latency: 300ms
    max_output_tokens: 512
    script:
      lead:
        - calls:
            - {tool: delegate_to_reader, arguments: {task: weather.txt}}
            - {tool: delegate_to_reader, arguments: {task: engine.txt}}
            - {tool: delegate_to_reader, arguments: {task: crew.txt}}
        - calls:
            - tool: write_file
              arguments: {path: report.md, content: "# Report (simulated)\n\n{{result}}"}
        - say: |
            [simulated] A script cannot reason, so here is what its readers found on disk:

            {{results}}
      reader:
        - calls: [{tool: read_file, arguments: {path: "{{task}}"}}]
        - say: "{{task}}: {{result}}"
