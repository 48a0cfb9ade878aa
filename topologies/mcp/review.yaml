# Reviews the last commit of a git repository through the reference git server, which
# `pip install mcp-server-git` provides. The team can read the repository, and cannot change it.
#
#   remuda tools topologies/mcp/review.yaml --set repo="$PWD"
#   remuda run topologies/mcp/review.yaml --set repo="$PWD" "Review the last commit."
version: 1
name: review
entry: lead

variables:
  repo: null # the repository, as an absolute path

servers:
  git:
    command: [mcp-server-git, --repository, "${repo}"]
    tools:
      git_status: &reads
        effect: read
        arguments: {repo_path: {allow: ["${repo}"]}}
      git_log: *reads
      git_show: *reads

agents:
  lead:
    prompt: Ask the historian and the reviewer, then sum up in five lines whether the last commit is sound.
  historian:
    description: Knows the recent commits and the state of the work tree.
    prompt: Call git__git_log and git__git_status with repo_path ${repo}, and say what has been going on.
    tools: [git.git_log, git.git_status]
  reviewer:
    description: Reads a commit and looks for faults.
    prompt: Call git__git_show with repo_path ${repo} and revision HEAD, and list the faults that you see.
    tools: [git.git_show]

# Commits are other people's text, so what comes back is untrusted, as the server's results are.
edges:
  - {from: lead, to: historian}
  - {from: lead, to: reviewer}

budget: {tokens: 400k}

models:
  default:
    provider: sim
    latency: 200ms
    max_output_tokens: 512
    script:
      lead:
        - calls:
            - {tool: delegate_to_historian, arguments: {task: What led up to the last commit?}}
            - {tool: delegate_to_reviewer, arguments: {task: Review the last commit.}}
        - say: "[simulated] A model would now judge this:\n\n{{result}}\n"
      historian:
        - calls:
            - {tool: git__git_log, arguments: {repo_path: "${repo}", max_count: 3}}
            - {tool: git__git_status, arguments: {repo_path: "${repo}"}}
        - say: "{{result}}"
      reviewer:
        - calls: [{tool: git__git_show, arguments: {repo_path: "${repo}", revision: HEAD}}]
        - say: "{{result}}"
