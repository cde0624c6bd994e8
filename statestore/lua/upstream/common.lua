-- Shared by the scripts about one upstream.
-- KEYS    its circuit (a hash); its streak (failed calls, scored by their time);
--         its checks and catalogue (hashes); its errors (a stream); the admin states,
--         definitions and tokens (hashes), events (a stream) and schedule (a sorted set) of
--         all upstreams; a receipt for this run of the script
-- ARGV    names and values. Always: key, name, now, lifetime, max_events, and the
--         events circuit_opened and circuit_closed. Also replica, if the key is a replica's
-- Result  the circuit's fields, "failures", and each event that was written

local circuit, streak, checks, catalogue, errors, admin, definitions, tokens, events, schedule, receipt = unpack(KEYS)
local arg = named(ARGV)
local now = tonumber(arg.now)
local written = {}

local function emit(body)
  if body then
    add_event(events, arg.max_events, arg.now, arg.name, body)
    with(written, 'event:' .. (100 + #written), body)
  end
end

local function note_error(body)
  if body then
    add_event(errors, 100, arg.now, arg.name, body)
    redis.call('XTRIM', errors, 'MAXLEN', 100)
    keep_for(errors, arg.lifetime)
    redis.call('HSET', checks, 'error', body, 'error_at', arg.now)
  end
end

local function result()
  for _, key in ipairs({ circuit, checks, catalogue }) do
    keep_for(key, arg.lifetime)
  end
  return with(extend(redis.call('HGETALL', circuit), written), 'failures', tostring(redis.call('ZCARD', streak)))
end

-- A script that is not idempotent leaves a receipt, which lasts for as long as
-- the Redis client may send the script again.
local function repeated()
  return redis.call('EXISTS', receipt) == 1
end

local function applied()
  redis.call('SET', receipt, '1', 'PX', 5000)
  return with(result(), 'applied', '1')
end

-- The schedule

-- Makes the upstream due at once. "wakes" counts these requests, so that a running check notices them when it finishes.
-- A replica is checked along with its upstream, and has no entry of its own in the schedule.
local function request_check()
  if arg.replica then
    return
  end
  redis.call('HINCRBY', checks, 'wakes', 1)
  redis.call('ZADD', schedule, 'LT', arg.now, arg.key)
end

local function holds_lease()
  return redis.call('HGET', checks, 'holder') == arg.holder and now <= number(checks, 'lease_until')
end

local function hold_lease()
  redis.call('HSET', checks, 'holder', arg.holder, 'lease_until', arg.lease_until, 'phase', arg.phase)
  redis.call('ZADD', schedule, arg.lease_until, arg.key)
end

local function end_lease()
  redis.call('HDEL', checks, 'holder', 'lease_until', 'phase')
end

-- The circuit

local function state()
  return redis.call('HGET', circuit, 'state') or 'closed'
end

local function is_current(generation)
  return tonumber(generation) == number(circuit, 'generation')
end

local function holds_trial()
  return redis.call('HGET', circuit, 'trial') == arg.call
end

local function move_to(next_state, retry_at)
  redis.call('HSET', circuit, 'state', next_state, 'retry_at', retry_at)
  redis.call('HINCRBY', circuit, 'generation', 1)
  redis.call('HDEL', circuit, 'trial', 'passed')
  redis.call('DEL', streak)
end

local function open_circuit(retry_at)
  local was = state()
  move_to('open', retry_at)
  redis.call('HINCRBY', circuit, 'openings', 1)
  if was == 'closed' then
    emit(arg.circuit_opened)
  end
end

-- Unless keep_recent is set, the recent calls are cleared, since their failures belong to an outage that is over.
local function close_circuit(keep_recent)
  local was = state()
  move_to('closed', '0')
  redis.call('HDEL', circuit, 'openings', 'doubted', 'confirmed')
  if not keep_recent then
    redis.call('HDEL', checks, 'recent:0', 'recent:1', 'recent:2', 'recent:3', 'recent:4')
  end
  if was ~= 'closed' then
    emit(arg.circuit_closed)
  end
end

local function pause(till)
  if tonumber(till) > number(circuit, 'paused_until') then
    redis.call('HSET', circuit, 'paused_until', till)
  end
end

-- Outages

local function is_holding()
  return now < number(circuit, 'hold_until')
end

-- An outage lasts until the server is known to be back. A call that succeeds while others are held may
-- have begun before the outage, so only a later success ends it.
local function is_gone()
  return number(circuit, 'hold_until') > number(circuit, 'last_success')
end

-- began is the start of the request that found the server gone. If the server has come back since, no outage begins.
local function begin_outage(began, hold_until)
  if state() == 'closed' and not is_gone() and tonumber(began) >= number(circuit, 'back_at') then
    redis.call('HSET', circuit, 'gone_since', arg.now, 'hold_until', hold_until)
    redis.call('DEL', streak)
    emit(arg.outage_began)
  end
end

local function end_outage()
  if is_holding() then
    emit(arg.outage_ended)
  end
  if redis.call('HDEL', circuit, 'gone_since', 'hold_until') > 0 then
    redis.call('HSET', circuit, 'back_at', arg.now)
  end
end

-- Checks

-- Whether a call has succeeded since the checks stopped getting answers, which shows that the server is up.
local function is_refuted()
  return arg.silent_since and number(circuit, 'last_success') > tonumber(arg.silent_since)
end

-- Stores a check's record and its upstream session (the fields "side..."), and updates the circuit. Three fields of the circuit come from checks:
--   passed     one check has passed since the circuit last changed. A second in a row closes it
--   doubted    when a check last got no answer. The next successful call or check clears it
--   confirmed  checks have seen the outage too. Only then do passing checks clear the recent calls
local function store_check()
  for _, field in ipairs({ 'record', 'side', 'side_cookies', 'side_replica' }) do
    if arg[field] then
      redis.call('HSET', checks, field, arg[field])
    end
  end
  if arg.passed then
    if tonumber(arg.began) >= number(circuit, 'gone_since') then
      end_outage()
    end
    redis.call('HDEL', circuit, 'doubted')
    if state() == 'closed' then
      redis.call('HDEL', circuit, 'confirmed')
    end
    local second_pass = state() ~= 'closed' and redis.call('HEXISTS', circuit, 'passed') == 1
    if arg.admin or second_pass then
      close_circuit(redis.call('HEXISTS', circuit, 'confirmed') == 0)
    elseif state() ~= 'closed' then
      redis.call('HSET', circuit, 'passed', '1')
      if state() == 'open' then
        redis.call('HSET', circuit, 'retry_at', arg.now)
      end
    end
  elseif arg.error then
    redis.call('HDEL', circuit, 'passed')
  end
  if arg.silent_since then
    redis.call('HSET', circuit, 'doubted', arg.now, 'confirmed', '1')
  end
  if arg.hold_until and number(circuit, 'last_success') < tonumber(arg.began) then
    begin_outage(arg.began, arg.hold_until)
  end
  -- A half-open circuit whose trials prove nothing would let every call through in turn, so a check may open it again.
  local unproven = state() == 'half_open' and now >= number(circuit, 'retry_at')
  if arg.open_until and not is_refuted() and not is_holding() and (state() == 'closed' or unproven) then
    open_circuit(arg.open_until)
  end
  if arg.pause_until then
    pause(arg.pause_until)
  end
end

-- The admin state

local function is_admin_revision(seen)
  return (redis.call('HGET', admin, arg.name .. ':revision') or '') == seen
end

local function set_admin()
  redis.call('HSET', admin, arg.name, arg.admin, arg.name .. ':revision', arg.revision)
end

-- Removes the tokens and the approved tools that are stored under an upstream's key. They never expire by themselves.
local function drop_trust(key)
  redis.call('HDEL', tokens, token_fields(key))
  redis.call('HDEL', admin, key .. ':approved', key .. ':approved_tools')
end
