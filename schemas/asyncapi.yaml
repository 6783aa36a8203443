asyncapi: 3.1.0
info:
  title: Remit
  version: 0.1.0
  description: Values are Avro in Confluent's wire format, registered as <topic>-value. Read with isolation.level=read_committed.
    Inputs accept any key or none, and any writer schema that has the fields without a default. Operations
    are named from Remit's side.
defaultContentType: application/avro
channels:
  remit.goals:
    address: remit.goals
    description: 'Written by outside programs. Trimmed once read and older than its retention. Retention:
      7 days.'
    messages:
      Goal:
        name: Goal
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.goals.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 33554432
  remit.controls:
    address: remit.controls
    description: 'Written by outside programs. Trimmed once read and older than its retention. Retention:
      7 days.'
    messages:
      TaskControl:
        name: TaskControl
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.controls.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 33554432
  remit.fleets.controls:
    address: remit.fleets.controls
    description: 'Written by outside programs. Trimmed once read and older than its retention. Retention:
      7 days.'
    messages:
      FleetControl:
        name: FleetControl
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.fleets.controls.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 33554432
  remit.schedules.controls:
    address: remit.schedules.controls
    description: 'Written by outside programs. Trimmed once read and older than its retention. Retention:
      7 days.'
    messages:
      ScheduleControl:
        name: ScheduleControl
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.schedules.controls.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 33554432
  remit.approvals.decisions:
    address: remit.approvals.decisions
    description: 'Written by outside programs. Trimmed once read and older than its retention. Retention:
      7 days.'
    messages:
      ApprovalDecision:
        name: ApprovalDecision
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.approvals.decisions.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 33554432
  remit.results:
    address: remit.results
    description: 'For outside programs. Records expire after its retention. Retention: 30 days.'
    messages:
      TaskResult:
        name: TaskResult
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.results.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 2592000000
          max.message.bytes: 42991616
  remit.stream:
    address: remit.stream
    description: 'For outside programs. Records expire after its retention. Retention: 0 days.'
    messages:
      StreamEvent:
        name: StreamEvent
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.stream.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 3600000
          max.message.bytes: 42991616
  remit.dead-letters:
    address: remit.dead-letters
    description: 'For outside programs. Records expire after its retention. Retention: 30 days.'
    messages:
      DeadLetter:
        name: DeadLetter
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.dead-letters.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 2592000000
          max.message.bytes: 42991616
  remit.approvals.requests:
    address: remit.approvals.requests
    description: 'Keeps the last record of each key, and lets go of the others within its retention. Retention:
      2 days.'
    messages:
      ApprovalRequest:
        name: ApprovalRequest
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.approvals.requests.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - compact
          retention.ms: -1
          max.message.bytes: 42991616
  remit.audit.tasks:
    address: remit.audit.tasks
    description: 'For outside programs. Records expire after its retention. Retention: 90 days.'
    messages:
      TaskRow:
        name: TaskRow
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.audit.tasks.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 7776000000
          max.message.bytes: 42991616
  remit.audit.model-calls:
    address: remit.audit.model-calls
    description: 'For outside programs. Records expire after its retention. Retention: 90 days.'
    messages:
      ModelCallRow:
        name: ModelCallRow
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.audit.model-calls.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 7776000000
          max.message.bytes: 42991616
  remit.audit.tool-calls:
    address: remit.audit.tool-calls
    description: 'For outside programs. Records expire after its retention. Retention: 90 days.'
    messages:
      ToolCallRow:
        name: ToolCallRow
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.audit.tool-calls.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 7776000000
          max.message.bytes: 42991616
  remit.audit.policy-decisions:
    address: remit.audit.policy-decisions
    description: 'For outside programs. Records expire after its retention. Retention: 90 days.'
    messages:
      PolicyDecisionRow:
        name: PolicyDecisionRow
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.audit.policy-decisions.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 7776000000
          max.message.bytes: 42991616
  remit.audit.approvals:
    address: remit.audit.approvals
    description: 'For outside programs. Records expire after its retention. Retention: 90 days.'
    messages:
      ApprovalRow:
        name: ApprovalRow
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.audit.approvals.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 7776000000
          max.message.bytes: 42991616
  remit.audit.slo:
    address: remit.audit.slo
    description: 'For outside programs. Records expire after its retention. Retention: 90 days.'
    messages:
      SloRow:
        name: SloRow
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.audit.slo.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: 7776000000
          max.message.bytes: 42991616
  remit.events.executor:
    address: remit.events.executor
    description: Kept for ever.
    messages:
      Entry:
        name: Entry
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.events.executor.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 42991616
  remit.events.policy:
    address: remit.events.policy
    description: Kept for ever.
    messages:
      Entry:
        name: Entry
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.events.policy.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 42991616
  remit.events.approvals:
    address: remit.events.approvals
    description: Kept for ever.
    messages:
      Entry:
        name: Entry
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.events.approvals.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 42991616
  remit.events.tools:
    address: remit.events.tools
    description: Kept for ever.
    messages:
      Entry:
        name: Entry
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.events.tools.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 42991616
  remit.events.memory:
    address: remit.events.memory
    description: Kept for ever.
    messages:
      Entry:
        name: Entry
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.events.memory.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 42991616
  remit.events.audit:
    address: remit.events.audit
    description: Kept for ever.
    messages:
      Entry:
        name: Entry
        payload:
          schemaFormat: application/vnd.apache.avro;version=1.9.0
          schema:
            $ref: ./avro/remit.events.audit.avsc
        bindings:
          kafka:
            schemaIdLocation: payload
            schemaIdPayloadEncoding: confluent
            schemaLookupStrategy: TopicNameStrategy
    bindings:
      kafka:
        topicConfiguration:
          cleanup.policy:
          - delete
          retention.ms: -1
          max.message.bytes: 42991616
operations:
  remit.goals:
    action: receive
    channel:
      $ref: '#/channels/remit.goals'
  remit.controls:
    action: receive
    channel:
      $ref: '#/channels/remit.controls'
  remit.fleets.controls:
    action: receive
    channel:
      $ref: '#/channels/remit.fleets.controls'
  remit.schedules.controls:
    action: receive
    channel:
      $ref: '#/channels/remit.schedules.controls'
  remit.approvals.decisions:
    action: receive
    channel:
      $ref: '#/channels/remit.approvals.decisions'
  remit.results:
    action: send
    channel:
      $ref: '#/channels/remit.results'
  remit.stream:
    action: send
    channel:
      $ref: '#/channels/remit.stream'
  remit.dead-letters:
    action: send
    channel:
      $ref: '#/channels/remit.dead-letters'
  remit.approvals.requests:
    action: send
    channel:
      $ref: '#/channels/remit.approvals.requests'
  remit.audit.tasks:
    action: send
    channel:
      $ref: '#/channels/remit.audit.tasks'
  remit.audit.model-calls:
    action: send
    channel:
      $ref: '#/channels/remit.audit.model-calls'
  remit.audit.tool-calls:
    action: send
    channel:
      $ref: '#/channels/remit.audit.tool-calls'
  remit.audit.policy-decisions:
    action: send
    channel:
      $ref: '#/channels/remit.audit.policy-decisions'
  remit.audit.approvals:
    action: send
    channel:
      $ref: '#/channels/remit.audit.approvals'
  remit.audit.slo:
    action: send
    channel:
      $ref: '#/channels/remit.audit.slo'
  remit.events.executor:
    action: send
    channel:
      $ref: '#/channels/remit.events.executor'
  remit.events.policy:
    action: send
    channel:
      $ref: '#/channels/remit.events.policy'
  remit.events.approvals:
    action: send
    channel:
      $ref: '#/channels/remit.events.approvals'
  remit.events.tools:
    action: send
    channel:
      $ref: '#/channels/remit.events.tools'
  remit.events.memory:
    action: send
    channel:
      $ref: '#/channels/remit.events.memory'
  remit.events.audit:
    action: send
    channel:
      $ref: '#/channels/remit.events.audit'
