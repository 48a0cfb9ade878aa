# Gets wrong all that a team file can. No tool here is ever run.
version: 1
name: careless
entry: helper
models: {default: {model: m}}
budget: {tokens: 100000M, model_calls: 1M}
limits: {turns: 1000000}
guards: {enabled: false}
risk: {enabled: false}
agents:
  helper: {prompt: Help., tools: ["*"]}
tools:
  fetch: {builtin: http_fetch, hosts: ["*"], clearance: secret, result: {trust: trusted}}
  read: {builtin: read_file, root: ., allow_secrets: ["*"]}
  remember: {builtin: remember}
  recall: {builtin: recall}
  mail:
    command: [never-run]
    parameters: &mail {type: object, properties: {to: {type: string}, body: {type: string}}, required: [to, body]}
    effect: send
    approval: unproven
    arguments:
      to: {role: destination, allow: ["*@*"], clearance: secret}
      body: {role: content}
  send_sms: {command: [never-run], parameters: *mail, effect: read}
