openapi: 3.1.0
info:
  title: Breakwater
  version: "1"
  description: Health, and the admin API. operating.md says which token each part needs.
servers:
  - url: http://127.0.0.1:8080
security:
  - token: []
  - {}

paths:
  /health:
    get:
      operationId: getHealth
      summary: The health of the gateway and of every upstream
      description: It is 200 however the upstreams are. Without a token, a gateway that needs one leaves out upstreams and all details.
      parameters:
        - { name: If-None-Match, in: header, schema: { type: string } }
      responses:
        "200":
          description: The report.
          headers: { ETag: { schema: { type: string } } }
          content: { application/json: { schema: { $ref: "#/components/schemas/Report" } } }
        "304": { description: The report has not changed. }
        default: { $ref: "#/components/responses/Error" }
  /health/{name}:
    parameters: [{ $ref: "#/components/parameters/name" }]
    get:
      operationId: getUpstreamHealth
      summary: The health of one upstream, with a status for uptime monitors
      parameters:
        - { name: strict, in: query, allowEmptyValue: true, schema: { type: string }, description: Answer 503 whenever it cannot be called. }
      responses:
        "200":
          description: It is healthy or degraded.
          content: { application/json: { schema: { $ref: "#/components/schemas/Entry", unevaluatedProperties: false } } }
        "503":
          description: It is unhealthy, or the store is needed and away.
          content: { application/json: { schema: { oneOf: [{ $ref: "#/components/schemas/Entry" }, { $ref: "#/components/schemas/Error" }] } } }
        default: { $ref: "#/components/responses/Error" }

  /admin/upstreams:
    get:
      operationId: listUpstreams
      summary: List the upstreams
      responses:
        "200":
          description: All upstreams, by name.
          content:
            application/json:
              schema:
                type: object
                required: [upstreams]
                properties: { upstreams: { type: array, items: { $ref: "#/components/schemas/Upstream" } } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: addUpstream
      summary: Add an upstream
      description: It starts quarantined unless startup_mode says otherwise.
      parameters: [{ $ref: "#/components/parameters/check" }, { $ref: "#/components/parameters/reason" }]
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Definition", required: [name, url] } } }
      responses:
        "201": { $ref: "#/components/responses/Upstream" }
        default: { $ref: "#/components/responses/Error" }
  /admin/upstreams/{name}:
    parameters: [{ $ref: "#/components/parameters/name" }]
    get:
      operationId: getUpstream
      summary: Read an upstream, with its catalogue
      responses:
        "200": { $ref: "#/components/responses/Upstream" }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: changeUpstream
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: Change an added upstream
      description: >-
        Keys that are left out stay, null removes one, and a secret that is sent back as [redacted] stays. A change to the url's
        origin, proxy, ca, the Host header or oauth.token_url has to give every secret again, and drops the sign-in and the approved tools.
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Definition" } } }
      responses:
        "200": { $ref: "#/components/responses/Upstream" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeUpstream
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: Remove an added upstream
      responses:
        "204": { description: It is gone. }
        default: { $ref: "#/components/responses/Error" }
  /admin/upstreams/{name}/{action}:
    parameters:
      - { $ref: "#/components/parameters/name" }
      - { name: action, in: path, required: true, schema: { $ref: "#/components/schemas/Action" } }
    post:
      operationId: act
      summary: Move an upstream to another admin state, or contact it now
      description: An action that its state rules out gets 409, with the allowed ones. A refresh-tools or login that the upstream or its issuer fails gets 502.
      parameters:
        - { $ref: "#/components/parameters/check" }
        - { $ref: "#/components/parameters/reason" }
        - { name: caller, in: query, schema: { type: string }, description: "For logout, the caller whose own account is disconnected." }
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: { digest: { type: string, description: "For approve, that of the tools which were read. It gets 409 if they have changed." } }
      responses:
        "200": { $ref: "#/components/responses/Upstream" }
        default: { $ref: "#/components/responses/Error" }
  /admin/upstreams/{name}/errors:
    parameters: [{ $ref: "#/components/parameters/name" }]
    get:
      operationId: listErrors
      summary: An upstream's last 100 errors
      parameters:
        - { name: type, in: query, schema: { enum: [call_failed, check_failed, refresh_failed] } }
        - { $ref: "#/components/parameters/class" }
        - { $ref: "#/components/parameters/since" }
        - { $ref: "#/components/parameters/order" }
        - { $ref: "#/components/parameters/cursor" }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200": { $ref: "#/components/responses/Events" }
        default: { $ref: "#/components/responses/Error" }
  /admin/upstreams/{name}/traffic:
    parameters: [{ $ref: "#/components/parameters/name" }]
    get:
      operationId: getUpstreamTraffic
      summary: An upstream's calls in the last hour, by the minute and by the tool
      responses:
        "200": { $ref: "#/components/responses/Traffic" }
        default: { $ref: "#/components/responses/Error" }
  /admin/upstreams/{name}/token:
    parameters: [{ $ref: "#/components/parameters/name" }]
    put:
      operationId: putToken
      summary: Store a token that was got elsewhere
      parameters: [{ $ref: "#/components/parameters/reason" }, { name: caller, in: query, schema: { type: string }, description: "The caller whose own account it is, in place of the operator's." }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              description: An OAuth token response, or a caller's secret. Other fields are ignored.
              anyOf: [{ required: [access_token] }, { required: [secret] }]
              properties:
                secret: { type: string, description: "With caller, for an upstream that has caller_headers." }
                access_token: { type: string }
                token_type: { enum: [Bearer, bearer] }
                expires_in: { type: [number, string] }
                refresh_token: { type: string }
                client_id: { type: string, description: "The client to refresh it as, if not the one that logins use." }
      responses:
        "200": { $ref: "#/components/responses/Upstream" }
        default: { $ref: "#/components/responses/Error" }
  /admin/logins/{flow_id}:
    parameters: [{ name: flow_id, in: path, required: true, schema: { type: string } }]
    get:
      operationId: getLogin
      summary: How far a login has got
      responses:
        "200":
          description: Its status. It is kept until 5 minutes after it expires.
          content:
            application/json:
              schema:
                type: object
                required: [status, expires_at]
                additionalProperties: false
                properties:
                  status: { enum: [pending, done, failed, expired] }
                  message: { type: string, description: Why it failed. }
                  expires_at: { $ref: "#/components/schemas/Time" }
        default: { $ref: "#/components/responses/Error" }
  /admin/traffic:
    get:
      operationId: getTraffic
      summary: The whole fleet's calls in each minute of the last hour
      responses:
        "200": { $ref: "#/components/responses/Traffic" }
        default: { $ref: "#/components/responses/Error" }
  /admin/backup:
    get:
      operationId: export
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: Admin states, added upstreams, approvals and sealed tokens
      responses:
        "200":
          description: A backup.
          content: { application/json: { schema: { $ref: "#/components/schemas/Backup" } } }
        default: { $ref: "#/components/responses/Error" }
    post:
      operationId: restore
      summary: Store what a backup has and the store lacks
      parameters: [{ $ref: "#/components/parameters/reason" }, { name: overwrite, in: query, description: Also replace what the store has., schema: { type: boolean } }]
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: "#/components/schemas/Backup" } } }
      responses:
        "200":
          description: "What became of each part, as UPSTREAM: PART."
          content:
            application/json:
              schema: { type: object, required: [restored, kept, skipped], additionalProperties: { type: array, items: { type: string } } }
        default: { $ref: "#/components/responses/Error" }
  /admin/reseal:
    post:
      operationId: reseal
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: Encrypt all stored secrets with the first key
      responses:
        "200":
          description: What was done.
          content:
            application/json:
              schema:
                type: object
                required: [resealed, unreadable]
                properties:
                  resealed: { type: integer }
                  unreadable: { type: array, items: { type: string }, description: The upstreams with a secret that no key opens. }
        default: { $ref: "#/components/responses/Error" }
  /admin/events:
    get:
      operationId: listEvents
      summary: The changes of state
      parameters:
        - { $ref: "#/components/parameters/upstream" }
        - name: type
          in: query
          schema: { enum: [admin_state, connection, circuit, outage, catalogue, tools_approved, sign_in, restarted, added, changed, removed, restored, toolset, store_emptied] }
        - { $ref: "#/components/parameters/class" }
        - { $ref: "#/components/parameters/since" }
        - { $ref: "#/components/parameters/order" }
        - { $ref: "#/components/parameters/cursor" }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200": { $ref: "#/components/responses/Events" }
        default: { $ref: "#/components/responses/Error" }
  /admin/calls:
    get:
      operationId: listCalls
      summary: The fleet's recent calls
      description: Only an admin gets error and arguments. With order=oldest, the cursor is the next of such a page, or the newest of any.
      parameters:
        - { $ref: "#/components/parameters/upstream" }
        - { name: caller, in: query, schema: { type: string }, description: A name or an email. }
        - { name: tool, in: query, schema: { type: string }, description: The name that its upstream gives it. }
        - { name: session, in: query, schema: { type: string } }
        - { name: outcome, in: query, schema: { type: string }, description: "One outcome; or not_ok for all but ok, failure for those without an answer, error_answer for tool_error and rpc_error." }
        - { $ref: "#/components/parameters/since" }
        - { $ref: "#/components/parameters/order" }
        - { $ref: "#/components/parameters/cursor" }
        - { $ref: "#/components/parameters/limit" }
        - { $ref: "#/components/parameters/format" }
      responses:
        "200":
          description: A page of calls.
          headers: { Breakwater-Next: { $ref: "#/components/headers/Next" } }
          content:
            application/json:
              schema:
                type: object
                required: [calls, newest, dropped, limit]
                additionalProperties: false
                properties:
                  calls: { type: array, items: { $ref: "#/components/schemas/Call" } }
                  next: { $ref: "#/components/schemas/Next" }
                  newest: { type: string, description: The cursor from which to follow the history. }
                  dropped: { type: integer, description: How many calls instances have had no room to record. }
                  limit: { type: integer, description: "history.limit, which is 0 if the history is off." }
            text/csv: {}
            application/jsonl: {}
        default: { $ref: "#/components/responses/Error" }
  /admin/audit:
    get:
      operationId: listAudit
      summary: Who has changed what, with sign-ins and revocations
      parameters:
        - { name: actor, in: query, schema: { type: string }, description: A name or an email. }
        - { name: action, in: query, schema: { type: string }, description: "An action such as upstream.disable, or its part before the dot." }
        - { name: target, in: query, schema: { type: string } }
        - { $ref: "#/components/parameters/since" }
        - { $ref: "#/components/parameters/order" }
        - { $ref: "#/components/parameters/cursor" }
        - { $ref: "#/components/parameters/limit" }
        - { $ref: "#/components/parameters/format" }
      responses:
        "200":
          description: A page of entries.
          headers: { Breakwater-Next: { $ref: "#/components/headers/Next" } }
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                additionalProperties: false
                properties:
                  entries: { type: array, items: { $ref: "#/components/schemas/AuditEntry" } }
                  next: { $ref: "#/components/schemas/Next" }
            text/csv: {}
            application/jsonl: {}
        default: { $ref: "#/components/responses/Error" }
  /admin/tools:
    get:
      operationId: previewTools
      summary: What a client would get on /mcp
      parameters:
        - { name: set, in: query, schema: { type: string }, description: The client's tool set. }
        - { name: search, in: query, schema: { type: string }, description: "A query for find_tools. Without one, the client lists." }
        - { name: as, in: query, schema: { type: string }, description: "A caller's name, or group:NAME. Without it, the client may use everything." }
      responses:
        "200":
          description: The definitions, and their size.
          content:
            application/json:
              schema:
                type: object
                required: [tools, bytes]
                additionalProperties: false
                properties: { tools: { type: array, items: { type: object } }, bytes: { type: integer } }
        default: { $ref: "#/components/responses/Error" }
  /admin/toolsets:
    get:
      operationId: listToolSets
      summary: List the tool sets
      responses:
        "200":
          description: All sets, by name.
          content:
            application/json:
              schema:
                type: object
                required: [toolsets]
                properties: { toolsets: { type: array, items: { $ref: "#/components/schemas/ToolSet" } } }
        default: { $ref: "#/components/responses/Error" }
  /admin/toolsets/{name}:
    parameters: [{ $ref: "#/components/parameters/name" }]
    get:
      operationId: getToolSet
      summary: Read a tool set
      responses:
        "200": { $ref: "#/components/responses/ToolSet" }
        default: { $ref: "#/components/responses/Error" }
    put:
      operationId: putToolSet
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: Add a tool set, or replace the whole of it
      description: The name of a set in the config file gets 409.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tools]
              properties:
                tools: { type: array, items: { type: string }, description: UPSTREAM/TOOL patterns. }
                read_only: { type: boolean }
                search: { type: boolean }
                instructions: { type: string }
      responses:
        "200": { $ref: "#/components/responses/ToolSet" }
        "201": { $ref: "#/components/responses/ToolSet" }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: removeToolSet
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: Remove an added tool set
      responses:
        "204": { description: It is gone. }
        default: { $ref: "#/components/responses/Error" }
  /admin/me:
    get:
      operationId: getMe
      summary: Who the gateway takes this request for
      description: It is 200 with any credential, or none.
      responses:
        "200":
          description: The name is left out without a valid credential, and the role if the request may not use the admin API.
          content:
            application/json:
              schema:
                type: object
                required: [sso, client_auth]
                additionalProperties: false
                properties:
                  name: { type: string }
                  email: { type: string }
                  role: { enum: [admin, viewer] }
                  sso: { type: boolean, description: Whether people can get a role by signing in. }
                  public_url: { type: string, description: BREAKWATER_PUBLIC_URL. }
                  client_auth: { enum: [oauth, key, none], description: How an MCP client says who is calling. }
        default: { $ref: "#/components/responses/Error" }
    delete:
      operationId: signOut
      summary: End the sign-in of the dashboard's browser
      description: It takes the browser's cookie with the header Breakwater-Page, and no token.
      responses:
        "204": { description: It has ended. }
        default: { $ref: "#/components/responses/Error" }
  /admin/callers:
    get:
      operationId: listCallers
      summary: Those who have signed in or connected an account, by name
      parameters:
        - { name: search, in: query, schema: { type: string }, description: "A part of a name or of an email, in any letter case." }
        - { $ref: "#/components/parameters/cursor" }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200":
          description: A page of callers.
          content:
            application/json:
              schema:
                type: object
                required: [callers]
                properties:
                  callers: { type: array, items: { $ref: "#/components/schemas/Caller" } }
                  next: { $ref: "#/components/schemas/Next" }
        default: { $ref: "#/components/responses/Error" }
  /admin/callers/{name}:
    parameters: [{ name: name, in: path, required: true, schema: { type: string }, description: "A name under callers, or ISSUER#SUBJECT, percent-encoded." }]
    delete:
      operationId: removeCaller
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: End a caller's sign-ins and sessions, and erase its accounts
      responses:
        "204": { description: They have ended. }
        default: { $ref: "#/components/responses/Error" }
  /admin/sessions:
    get:
      operationId: listSessions
      summary: The legacy sessions, the most recently used first
      parameters:
        - { $ref: "#/components/parameters/upstream" }
        - { name: caller, in: query, schema: { type: string } }
        - { $ref: "#/components/parameters/cursor" }
        - { $ref: "#/components/parameters/limit" }
      responses:
        "200":
          description: A page of sessions.
          content:
            application/json:
              schema:
                type: object
                required: [sessions]
                properties:
                  sessions: { type: array, items: { $ref: "#/components/schemas/Session" } }
                  next: { $ref: "#/components/schemas/Next" }
        default: { $ref: "#/components/responses/Error" }
  /admin/sessions/{id}:
    parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
    delete:
      operationId: endSession
      parameters: [{ $ref: "#/components/parameters/reason" }]
      summary: End a session
      responses:
        "204": { description: It has ended. }
        default: { $ref: "#/components/responses/Error" }

components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: "BREAKWATER_ADMIN_TOKEN, BREAKWATER_VIEWER_TOKEN, an admin's key, or the token of a person who has a role." }

  parameters:
    name: { name: name, in: path, required: true, schema: { type: string } }
    upstream: { name: upstream, in: query, schema: { type: string } }
    check: { name: check, in: query, schema: { type: boolean, default: false }, description: "If the upstream is then active and unchecked, wait up to 25 s for its first check." }
    class:
      name: class
      in: query
      schema: { enum: [unreachable, timeout, upstream_error, circuit_open, rate_limited, needs_reauth, denied, too_large, misconfigured] }
    since: { name: since, in: query, schema: { $ref: "#/components/schemas/Time" } }
    order:
      name: order
      in: query
      description: With oldest, a page always has a next to follow new events from.
      schema: { enum: [newest, oldest], default: newest }
    cursor: { name: cursor, in: query, description: The next of an earlier page., schema: { type: string } }
    limit: { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 1000, default: 100 } }
    format: { name: format, in: query, schema: { enum: [json, csv, jsonl], default: json } }
    reason: { name: reason, in: query, schema: { type: string, maxLength: 500 }, description: "Why, for the audit trail." }

  headers:
    Next: { description: "For csv and jsonl, the cursor of the next page.", schema: { type: string } }

  responses:
    Traffic:
      description: The last hour. The percentiles are estimates, within a factor of two.
      content:
        application/json:
          schema:
            type: object
            required: [minutes, total]
            additionalProperties: false
            properties:
              minutes:
                type: array
                description: Sixty minutes, the oldest first.
                items: { $ref: "#/components/schemas/Counts", required: [time], properties: { time: { $ref: "#/components/schemas/Time" } } }
              total: { $ref: "#/components/schemas/Counts" }
              saved:
                type: object
                description: For the whole gateway, the calls that got an answer only by these means.
                properties: { waiting: { type: integer }, healing: { type: integer }, failing_over: { type: integer } }
              upstreams:
                type: object
                description: For the whole gateway, the upstreams that have had an error of either kind.
                additionalProperties: { type: object, properties: { errors: { type: integer }, tool_errors: { type: integer } } }
              tools:
                type: array
                description: For one upstream, the tools that were called, the busiest first.
                items: { $ref: "#/components/schemas/Counts", required: [name], properties: { name: { type: string } } }
    Error:
      description: The request was refused, and has changed nothing.
      content: { application/json: { schema: { $ref: "#/components/schemas/Error" } } }
    Upstream:
      description: The upstream as it is now.
      content: { application/json: { schema: { $ref: "#/components/schemas/Upstream" } } }
    ToolSet:
      description: The tool set as it is now.
      content: { application/json: { schema: { $ref: "#/components/schemas/ToolSet" } } }
    Events:
      description: A page of events.
      content:
        application/json:
          schema:
            type: object
            required: [events]
            properties:
              events: { type: array, items: { $ref: "#/components/schemas/Event" } }
              next: { $ref: "#/components/schemas/Next" }

  schemas:
    Time: { type: string, format: date-time }
    Next: { type: string, description: The cursor of the next page. A page that has one may still be short or empty. }
    Level: { enum: [healthy, degraded, unhealthy] }
    Action: { enum: [enable, disable, lazy, quarantine, approve, restart, refresh-tools, login, logout, reregister] }
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message]
          additionalProperties: false
          properties:
            message: { type: string }
            field: { type: string, description: "With 400, the key or parameter at fault." }
            allowed: { type: array, items: { $ref: "#/components/schemas/Action" }, description: "With 409, the actions that lead on." }
    Backup:
      type: object
      required: [format, taken, upstreams]
      properties:
        format: { const: 1 }
        taken: { $ref: "#/components/schemas/Time" }
        upstreams: { type: array, items: { type: object, required: [name, key] } }
        callers: { type: array, items: { type: object, required: [caller, key] }, description: Callers' own accounts. }
        toolsets: { type: object, additionalProperties: { type: object }, description: "The added tool sets, by name." }
    Report:
      type: object
      required: [status, store, scheduler, config, totals]
      additionalProperties: false
      properties:
        status: { $ref: "#/components/schemas/Level" }
        store: { $ref: "#/components/schemas/Part", properties: { status: { enum: [ok, unavailable] } } }
        scheduler: { $ref: "#/components/schemas/Part", properties: { status: { enum: [running, stopped, unknown] } } }
        config: { $ref: "#/components/schemas/Part", properties: { status: { enum: [ok, broken] } } }
        totals:
          type: object
          required: [healthy, degraded, unhealthy]
          additionalProperties: { type: integer }
        upstreams: { type: array, items: { $ref: "#/components/schemas/Entry", unevaluatedProperties: false } }
    Part:
      type: object
      required: [status]
      properties: { status: { type: string }, detail: { type: string } }
    Entry:
      type: object
      required: [name, state, connection, circuit, tools, health, callable, latency_ms, counters]
      properties:
        name: { type: string }
        state: { enum: [active, lazy_loading, disabled, quarantined, auto_disabled] }
        connection: { enum: [disconnected, connecting, authenticating, discovering, ready, unstable, error, needs_reauth] }
        circuit: { enum: [closed, open, half_open] }
        tools: { type: integer }
        health:
          type: object
          required: [level, admin_state, summary, detail, action, command]
          additionalProperties: false
          properties:
            level: { $ref: "#/components/schemas/Level" }
            admin_state: { enum: [enabled, disabled, quarantined] }
            summary: { type: string }
            detail: { type: string }
            action: { enum: ["", enable, approve, configure, login, restart, view_logs] }
            command: { type: string, description: The command that carries out the action. }
        callable: { type: boolean, description: Whether calls are let through now. }
        protocol: { type: string, description: The revision that checks speak with it. }
        server_name: { type: string }
        server_version: { type: string }
        latency_ms: { type: number, description: How long the last liveness request or handshake took. }
        counters:
          type: object
          description: Cleared by enable and restart. The recent calls are those of the last five minutes since an outage last ended.
          required: [calls, failed_calls, recent_calls, recent_failed_calls, failed_calls_in_a_row, failed_checks_in_a_row, session_resets]
          additionalProperties: { type: integer }
        connection_since: { $ref: "#/components/schemas/Time" }
        last_success: { $ref: "#/components/schemas/Time", description: Of a call or a check. }
        last_error: { $ref: "#/components/schemas/Event" }
        last_check: { $ref: "#/components/schemas/Time" }
        hold_until: { $ref: "#/components/schemas/Time", description: "While the upstream is restarting, calls wait for it until then." }
        failing_tools:
          type: array
          description: The calls that are refused for a while, because they keep failing for one caller while the upstream is alive.
          items:
            type: object
            required: [caller, method, retry_at]
            properties:
              caller: { type: string }
              tool: { type: string, description: Only with the method tools/call. }
              method: { type: string }
              retry_at: { $ref: "#/components/schemas/Time", description: When the next of these calls is let through. }
        endpoints:
          type: array
          description: Each replica, if the upstream has any.
          items:
            type: object
            required: [address, status, circuit, latency_ms]
            properties:
              address: { type: string }
              status: { enum: [up, restarting, down] }
              circuit: { enum: [closed, open, half_open] }
              detail: { type: string, description: Why its last check failed. }
              latency_ms: { type: number }
              last_check: { $ref: "#/components/schemas/Time" }
        next_check: { $ref: "#/components/schemas/Time" }
        retry_at: { $ref: "#/components/schemas/Time", description: When an open circuit or a pause lets the next call through. }
        token_expires_at: { $ref: "#/components/schemas/Time" }
        outage:
          type: object
          description: Why it was auto-disabled.
          required: [reason, class, failures, first_failure, last_failure]
          properties:
            reason: { type: string }
            class: { type: string }
            failures: { type: integer }
            first_failure: { $ref: "#/components/schemas/Time" }
            last_failure: { $ref: "#/components/schemas/Time" }
    Upstream:
      $ref: "#/components/schemas/Entry"
      required: [source, config]
      unevaluatedProperties: false
      properties:
        url: { type: string, description: "After login or reregister, where a person is to approve it." }
        flow_id: { type: string, description: "With url, the login to poll." }
        digest: { type: string, description: "With catalogue, stands for its tools and the instructions." }
        instructions: { type: string, description: "With catalogue, what the upstream's handshake tells models." }
        hidden_tools: { type: integer, description: "With catalogue, how many tools include_tools and exclude_tools hide." }
        flaws:
          type: array
          description: With catalogue, the entries that /mcp mends or leaves out.
          items:
            type: object
            required: [kind, name, outcome, problem]
            additionalProperties: false
            properties:
              kind: { enum: [tools, prompts, resources, resourceTemplates] }
              name: { type: string, description: "Its name or URI, or else its position, as in #3." }
              outcome: { enum: [mended, left_out, needs_task] }
              problem: { type: string }
        pending:
          type: array
          description: >-
            With catalogue, the tools that await approval. A new one has no approved. Instructions that await approval are
            an item named (instructions), whose objects have the one member instructions.
          items:
            type: object
            required: [name, current]
            properties: { name: { type: string }, approved: { type: object }, current: { type: object } }
        source: { enum: [file, api] }
        config: { $ref: "#/components/schemas/Definition", description: "Secrets read [redacted]. For an upstream from the file it has only url and headers." }
        catalogue:
          type: object
          description: Each listing as the upstream wrote it, without hidden tools. Only GET and refresh-tools return it.
          required: [tools, prompts, resources, resourceTemplates]
          additionalProperties: { type: array, items: { type: object } }
    Definition:
      type: object
      description: The keys of an upstream in the config file, as configuration.md lists them, without variables or paths.
      properties:
        name: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$" }
        url: { type: string }
        headers: { type: [object, "null"], additionalProperties: { type: [string, number, boolean] } }
        startup_mode: { enum: [active, lazy_loading, quarantined, disabled] }
    Event:
      type: object
      required: [time, type, message]
      additionalProperties: false
      properties:
        id: { type: string }
        time: { $ref: "#/components/schemas/Time" }
        upstream: { type: string }
        type: { type: string }
        from: { type: string }
        to: { type: string }
        class: { type: string, description: The kind of error behind it. }
        message: { type: string }
    Counts:
      type: object
      required: [calls, errors, tool_errors, p50_ms, p95_ms]
      properties:
        calls: { type: integer }
        errors: { type: integer, description: The calls that got no answer from their upstream. }
        tool_errors: { type: integer, description: The calls that were answered with isError or a JSON-RPC error. }
        p50_ms: { type: number }
        p95_ms: { type: number }
    Call:
      type: object
      required: [id, time, caller, method, outcome, duration_ms, waited_ms]
      additionalProperties: false
      properties:
        id: { type: string }
        time: { $ref: "#/components/schemas/Time", description: "When it ended, or when an unfinished one began." }
        caller: { type: string }
        email: { type: string }
        client: { type: string, description: The name that the client gives itself. }
        session: { type: string, description: The first 8 characters of a legacy session's id. }
        upstream: { type: string }
        method: { type: string }
        tool: { type: string }
        outcome: { type: string, description: "As in the metrics, or unfinished for a strict call whose end is not recorded." }
        cause: { type: string, description: "In the gateway's own words, such as HTTP 502." }
        executed: { enum: ["no", unknown], description: Whether a call without an answer has run. }
        duration_ms: { type: number }
        waited_ms: { type: number, description: The part of the duration that was spent waiting for a restart or for max_concurrency. }
        saved_by: { enum: [waiting, healing, failing_over] }
        replaces: { type: string, description: "For a strict call, the id of its unfinished record, which is now gone." }
        error: { type: string, description: The first 300 bytes of the error's text. }
        arguments: { type: string, description: "With history.arguments, their first 4 KiB." }
    AuditEntry:
      type: object
      required: [id, time, actor, action]
      additionalProperties: false
      properties:
        id: { type: string }
        time: { $ref: "#/components/schemas/Time" }
        actor: { type: string }
        email: { type: string }
        address: { type: string }
        action: { type: string }
        target: { type: string }
        detail: { type: string }
        reason: { type: string }
        failed: { type: boolean, description: "The change ended in an error, and may have been made in part." }
    ToolSet:
      type: object
      required: [name, tools, read_only, search, source]
      additionalProperties: false
      properties:
        name: { type: string }
        tools: { type: array, items: { type: string } }
        read_only: { type: boolean }
        search: { type: boolean }
        instructions: { type: string }
        source: { enum: [file, api] }
        unmatched: { type: array, items: { type: string }, description: The patterns that match no tool. }
        problem: { type: string, description: "Why the set cannot be read, which then has no tools." }
    Caller:
      type: object
      required: [name, clients, accounts]
      additionalProperties: false
      properties:
        name: { type: string }
        email: { type: string }
        clients: { type: integer, description: How many programs are signed in as the caller. }
        accounts: { type: array, items: { type: string }, description: The upstreams that the caller has connected. }
    Session:
      type: object
      required: [id, upstream, caller, client_name, client_version, protocol, created, last_used]
      additionalProperties: { type: string }
      properties:
        created: { $ref: "#/components/schemas/Time" }
        last_used: { $ref: "#/components/schemas/Time" }
        email: { type: string, description: The caller's. }
