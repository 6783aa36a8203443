code: review
version: 1.0.0

grants:
  - agent: resolver
    capabilities: [task:run, index:read]
  - agent: security
    capabilities: [task:run, advisories]
  - agent: licensing
    capabilities: [task:run, index:read]
  - agent: editor
    capabilities: [task:run]
  - agent: chair
    capabilities: [task:run]
  - agent: panel
    capabilities: [task:run, delegate:resolver, delegate:security, delegate:licensing, delegate:editor]
  - agent: committee
    capabilities: [task:run, delegate:resolver, delegate:security, delegate:licensing, delegate:chair]
  # The teams only advise. The workflow alone may admit a package.
  - agent: intake
    capabilities: [task:run, index:read, delegate:security, delegate:licensing, ask_person, admit]

rules:
  - name: install-scripts
    capability: admit
    when: size(args.scripts) > 0
    outcome: require_approval
    approval: {roles: [platform], expires: 2d}
