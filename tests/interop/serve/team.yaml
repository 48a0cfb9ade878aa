version: 1
name: desk
description: Answers, and saves what it is asked to.
entry: lead
models:
  default:
    provider: sim
    latency: 300ms
    script:
      lead:
        - when: save
          calls: [{tool: delegate_to_reader, arguments: {task: page.txt}}]
        - when: save
          calls: [{tool: save, arguments: {path: note.txt, content: "{{task}}"}}]
        - when: wait
          calls: [{tool: delegate_to_sleeper, arguments: {task: Sleep.}}]
        - say: "<b id=from-model>Done</b><script>window.ran = true</script>: {{task}}"
      reader:
        - calls: [{tool: look, arguments: {path: "{{task}}"}}]
        - say: "{{result}}"
  slow: {provider: sim, latency: 100s}
tools:
  look: {builtin: read_file, root: data}
  save: {builtin: write_file, root: out, approval: always}
agents:
  lead: {prompt: Lead., tools: [save]}
  reader: {prompt: Read., tools: [look]}
  sleeper: {prompt: Sleep., model: slow}
edges: [{from: lead, to: reader}, {from: lead, to: sleeper}]
