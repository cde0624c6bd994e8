-- Reads what an operator sees of a session, whoever it belongs to.

local names, list = { 'caller', 'upstream', 'created', 'used', 'version', 'params' }, {}
for i, value in ipairs(redis.call('HMGET', session, unpack(names))) do
  with(list, names[i], value or '')
end
return list
