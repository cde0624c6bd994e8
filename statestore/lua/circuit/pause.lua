-- Holds calls back. A pause is never shortened.
-- ARGV[2] its end

if tonumber(ARGV[2]) > number(circuit, 'paused_until') then
  redis.call('HSET', circuit, 'paused_until', ARGV[2])
end
return result()
