-- Reads the statuses of several upstreams.
-- KEYS   the admin states; the tokens; then for each upstream its circuit, streak, checks and catalogue
-- ARGV   their keys
-- Result a record for each

local list = {}
for i, key in ipairs(ARGV) do
  add_status(with(list, '', ''), key, KEYS[1], KEYS[2], unpack(KEYS, 4 * i - 1, 4 * i + 2))
end
return list
