-- Reads the statuses of several upstreams.
-- KEYS   the admin states; then for each upstream its circuit, streak, checks and catalogue
-- ARGV   their names
-- Result a record for each

local list = {}
for i, name in ipairs(ARGV) do
  add_status(with(list, '', ''), name, KEYS[1], unpack(KEYS, 4 * i - 2, 4 * i + 1))
end
return list
