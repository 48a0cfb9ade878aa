# Has much of what goes into the hash of a team's rights, which a resume compares.
version: 1
name: stored
entry: lead
variables: {word: null}
approvals: {expire: 60d, per_input: 5}
guards: {forbid: [mauve], personal: [card]}
limits: {max_hops: 3}
deny_tools: [erase]
roles: {staff: {tools: ["*"]}}
users: {ann: [staff]}
profiles: {default: {tools: ["*"]}}
models:
  default:
    provider: sim
    price: {input: 1, output: 2}
    script:
      lead:
        - calls: [{tool: delegate_to_reader, arguments: {task: "{{task}}"}}, {tool: post, arguments: {key: k, value: v}}]
        - calls: [{tool: save, arguments: {path: first.txt, content: "${word}"}}]
        - calls: [{tool: mail, arguments: {to: eve@example.net, body: Hello}}]
        - say: Sent.
      reader:
        - calls: [{tool: read, arguments: {path: note.txt}}]
        - say: "true"
tools:
  read: {builtin: read_file, root: notes, deny: ["*.key"], max_file_bytes: 1MiB, result: {sensitivity: public}}
  save: {builtin: write_file, root: out, limits: {calls: 2, per_input: {calls: 1}}}
  erase: {builtin: delete_file, root: out}
  post: {builtin: remember, scope: run}
  fetch: {builtin: http_fetch, hosts: [example.org], follow_links: 2}
  mail:
    command: [tee, sent.json]
    undo: [cat]
    description: Send a mail.
    parameters: {type: object, properties: {to: {type: string}, body: {type: string}}, required: [to, body]}
    effect: send
    approval: unproven
    when: size(args.body) < 100
    arguments:
      to: {role: destination, allow: ["*@example.com"], clearance: private}
      body: {role: content, max_bytes: 200}
    result_fields: {to: {vouches: link}}
agents:
  lead: {prompt: Ask and tell., tools: [save, mail, post, erase], expire: {mail: {uses: 3}}}
  reader: {prompt: Read., tools: [read, fetch]}
edges:
  - {from: lead, to: reader, rate: 20/s, reply_trust: internal, returns: {type: boolean}}
