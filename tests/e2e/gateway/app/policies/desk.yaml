code: desk
version: 1.0.0
grants:
  - agent: "*"
    capabilities: [task:run, total, refund, await_file, ask_person, "delegate:support"]
rules:
  - name: large-refunds
    capability: refund
    when: args.amount > 500
    outcome: require_approval
    approval: {quorum: 2, roles: [finance]}
  - name: sealed-orders
    capability: total
    when: args.order_id == "SEALED"
    outcome: require_approval
    approval: {quorum: 2, roles: [finance]}
  - name: huge-refunds
    capability: refund
    when: args.amount > 9000
    outcome: deny
