code: harbour
version: 1.0.0
grants:
  - agent: docker
    capabilities: [ship, weigh, radio, ask_person]
  - agent: arrival
    capabilities: [ask_person, "delegate:bridge"]
  - agent: bridge
    capabilities: ["delegate:*"]
rules:
  - name: every-shipment
    capability: ship
    outcome: require_approval
    approval: {expires: 2h}
  - name: heavy-shipments
    capability: ship
    when: args.tonnes > 30
    outcome: require_approval
    approval: {quorum: 2, roles: [finance], escalate: {after: 1h, roles: [harbour-master]}}
  - name: overweight
    capability: ship
    when: >
      args.tonnes > 100
      && args.service == "sea"
    outcome: deny
budgets:
  - name: calls-to-the-pilot
    capability: radio
    calls: 1000
    period: 1d
    per: requested_by
