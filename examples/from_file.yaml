version: 1
name: refunds
entry: desk

models:
  default:
    provider: sim
    script:
      desk:
        - calls:
            - {tool: refund, arguments: {order: A-17, dollars: 20}}
            - {tool: refund, arguments: {order: B-42, dollars: 900}}
        - say: "[simulated] {{result}}"

budget: {tokens: 50k, time: 1m}

agents:
  desk:
    prompt: Refund the orders that arrived broken.
    tools: [refund]   # from_file.rs adds it
