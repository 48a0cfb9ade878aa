# A planner, a coder and a reviewer work on a repository until its tests pass and the review is clean,
# with no approval. The shell needs Linux and bubblewrap. To try it on a copy of the sample:
#
#   cp -r topologies/coding/sample /tmp/fares
#   remuda run topologies/coding/team.yaml "Make the tests pass." --set repo=/tmp/fares
#
# On your own repository, add --model NAME and --set tests='COMMAND'. A compiler or interpreter in your
# home folder has to be listed in `sandbox.toolchain`. Give `repo` in full, since paths start at this file.
version: 1
name: coding
entry: planner

variables:
  repo:
  tests: python3 -B -m unittest

agents:
  planner:
    prompt: Look through the repository. Answer with the task, and a short numbered plan for it. Change nothing.
    tools: [list_files, search_files, read_file]
  coder:
    prompt: Carry out the plan, or mend what the review found. Never weaken a test. Then say what you changed.
    tools: [list_files, search_files, read_file, edit_file, write_file, shell]
    # The runtime runs the tests after each answer, and sends a failure back. The coder cannot skip that.
    until: {tool: shell, arguments: {command: "${tests}"}, max_rounds: 8}
  reviewer:
    prompt: The tests pass. Read the files that were changed, and approve unless the change is wrong or weakens a test.
    tools: [search_files, read_file]
    returns:
      type: object
      properties: {approved: {type: boolean}, notes: {type: string}}
      required: [approved, notes]
      additionalProperties: false

# With no `history`, an agent would get only the answer before it, and not the task.
edges:
  - {from: planner, to: coder, kind: next, history: true}
  - {from: coder, to: reviewer, kind: next, history: true}
  - {from: reviewer, to: coder, kind: next, history: true, when: "!json.approved"}

# Each review takes two edges, so the work stops after five.
limits: {max_hops: 10}
budget: {tokens: 2M, time: 30m}

x-accepted: &accepted
  untrusted: A repository's text steers the coder, who can change nothing else. Read the diff before you merge it.

tools:
  list_files: {builtin: list_files, root: "${repo}"}
  search_files: {builtin: search_files, root: "${repo}"}
  read_file: {builtin: read_file, root: "${repo}"}
  edit_file: {builtin: edit_file, root: "${repo}", accepted: *accepted}
  write_file: {builtin: write_file, root: "${repo}", accepted: *accepted}
  shell: {builtin: shell, timeout: 5m, sandbox: {write: ["${repo}"]}, accepted: *accepted}

models:
  default:
    provider: sim
    latency: 200ms
    script:
      planner:
        - calls: [{tool: read_file, arguments: {path: fares.py}}]
        - say: "[simulated] The plan: mend the child's fare."
      coder:
        - when: the plan
          calls: [{tool: edit_file, arguments: {path: fares.py, old: "* 600", new: "* 400"}}]
        - {when: the plan, say: "[simulated] I mended the child's fare."}
        - when: the plan
          calls: [{tool: edit_file, arguments: {path: fares.py, old: "+ 100", new: "- 100"}}]
        - {when: the plan, say: "[simulated] I mended both fares."}
        - calls: [{tool: edit_file, arguments: {path: fares.py, old: " It has two faults, for the team to mend.", new: ""}}]
        - say: "[simulated] I mended the comment."
      reviewer:
        - calls: [{tool: read_file, arguments: {path: fares.py}}]
        - {when: both fares, say: '{"approved": false, "notes": "[simulated] The first comment is out of date."}'}
        - say: '{"approved": true, "notes": "[simulated] Both fares are right."}'
