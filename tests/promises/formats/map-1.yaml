group_by: request
time: ts
optional: [error]  # the log writes it only when something failed
rules:
  - when: event == 'request_received'
    run:
      input: text
      session_id: chat
      metadata: {tenant: tenant}
  - when: event == 'llm_done'
    model_call:
      model: model
      input_tokens: tokens.in
      output_tokens: tokens.out
      cost_usd: usd
  - when: event == 'tool_started'
    tool_call: {id: call, name: tool, arguments: args}
  - when: event == 'operator_decided'
    approval: {id: call, approved: decision}
  - when: event == 'tool_finished'
    tool_result: {id: call, result: value, error: error}
  - when: event == 'reply_sent'
    run: {output: text, error: error}
  - when: event == 'heartbeat'
    ignore: true
