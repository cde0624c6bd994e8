-- Ends an outage because a probe has been answered, and asks for a check.
-- ARGV began, when that probe began; the event outage_ended

if is_gone() and tonumber(arg.began) >= number(circuit, 'gone_since') then
  end_outage()
  redis.call('HDEL', circuit, 'doubted')
  request_check()
end
return result()
