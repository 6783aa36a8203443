-- Nothing here is the truth, and nothing is content: all of it can be dropped at any time.
drop schema if exists remit_gateway cascade;
create schema remit_gateway;

-- One row, whose lock makes replicas write in turn.
create table remit_gateway.progress (offsets jsonb not null);
insert into remit_gateway.progress values ('{}');

-- The rows of each mark, in order of time: see marks.py. Of tasks, it has only the roots.
create table remit_gateway.listings (mark uuid, at bigint, key bytea, primary key (mark, at, key));

-- A row has no status until the executor has accepted its goal. A root has no `root`.
create table remit_gateway.tasks (
    key bytea primary key,
    positions bytea not null,
    at bigint,
    parent bytea,
    parent_key bytea,
    status text,
    stranded bytea,
    error_code bytea,
    task_id bytea,
    agent bytea,
    requested_by bytea,
    scope bytea,
    marks uuid[],
    root bytea,
    root_key bytea,
    cost double precision,
    stated bigint,
    waits_below boolean not null default false,
    shown text generated always as (
        case when waits_below and status = 'running' then 'awaiting_approval' else status end
    ) stored
);
create index on remit_gateway.tasks (at, key) where root_key is null;
create index on remit_gateway.tasks (shown, at, key) where shown <> 'completed' and root_key is null;
create index on remit_gateway.tasks (at, key) where stranded <> '';
create index on remit_gateway.tasks (parent_key, at, key) where parent_key is not null;
create index on remit_gateway.tasks (root_key, at, key) where root_key is not null;

-- `root` is null for a root's own.
create table remit_gateway.requests (
    key bytea primary key,
    task bytea not null,
    root bytea,
    marks uuid[] not null,
    status text not null,
    at bigint not null,
    part integer not null,
    place bigint not null
);
create index on remit_gateway.requests (task) where status = 'pending';
create index on remit_gateway.requests (root) where status = 'pending';
create index on remit_gateway.requests (status, at, key);
create index on remit_gateway.requests (at, key);

create table remit_gateway.letters (
    key bytea primary key,
    origin bytea not null,
    marks uuid[] not null,
    at bigint not null,
    part integer not null,
    place bigint not null
);
create index on remit_gateway.letters (origin);
create index on remit_gateway.letters (at, key);

-- The tasks of one agent that ended in one minute, hour or day: see level_rows.py.
create table remit_gateway.levels (
    series uuid,
    step integer,
    at bigint,
    cell bytea,
    agent bytea not null,
    marks uuid[] not null,
    completed bigint not null,
    failed bigint not null,
    cancelled bigint not null,
    escalations bigint not null,
    cost double precision not null,
    latencies bigint[] not null,
    primary key (series, step, at, cell)
);
create index on remit_gateway.levels (step, at);

-- Keys that were deleted. Kafka still has each until its topic is next compacted.
create table remit_gateway.erased (key_id text primary key);

-- Goals that a gateway sent, so that every replica knows of them before the executor does.
create table remit_gateway.sent (
    key bytea primary key,
    receipt text not null,
    at bigint not null,
    agent bytea not null,
    requested_by bytea not null,
    scope bytea not null
);

-- `part` and `place` say where its opening lies.
create table remit_gateway.threads (
    key bytea primary key,
    updated bigint not null,
    state text,
    at bigint,
    thread_id bytea,
    agent bytea,
    requested_by bytea,
    scope bytea,
    marks uuid[],
    part integer,
    place bigint
);
create index on remit_gateway.threads (at, key);

-- A task's place in its thread: where it joined the queue, and once it has ended, where it did that.
create table remit_gateway.turns (
    thread bytea,
    seq bigint,
    task_id bytea not null,
    ended boolean not null,
    part integer not null,
    place bigint not null,
    size integer not null,
    primary key (thread, seq)
);
create index on remit_gateway.turns (thread, seq) where not ended;

-- Who first named a thread that the executor has yet to open, and with which goal.
create table remit_gateway.claims (
    key bytea primary key,
    requested_by bytea not null,
    goal bytea not null,
    at bigint not null
);

-- A fleet or a schedule, by its stream.
create table remit_gateway.declared (stream text primary key, facts jsonb not null);

-- A run that was only controlled so far has no time, and is nobody's.
create table remit_gateway.runs (
    fleet text,
    run_id text,
    at bigint,
    requested_by bytea,
    scope bytea,
    state text,
    updated bigint not null,
    size bigint not null,
    queued bigint not null,
    running bigint not null,
    completed bigint not null,
    failed bigint not null,
    cancelled bigint not null,
    primary key (fleet, run_id)
);
create index on remit_gateway.runs (fleet, at, run_id);
create index on remit_gateway.runs (fleet) where queued + running > 0;

-- A job's last attempt. `seq` is where it ended in its fleet's stream, or 0, and `key` is its task's.
create table remit_gateway.jobs (
    run text,
    job_id bytea,
    seq bigint not null,
    task_id bytea not null,
    key bytea not null,
    status text not null,
    primary key (run, job_id)
);
create index on remit_gateway.jobs (run) where status = 'running';
create index on remit_gateway.jobs (run, seq);
