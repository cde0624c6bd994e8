-- Shared by the scripts about traffic. The history of calls is a stream whose entries are chunks of lines.
-- A line takes one or more consecutive numbers, called slots, depending on its size. An entry's id
-- is the number of its last line, and the hash of totals has the highest number.

-- Writes an integer in full, where Lua would round it and use an exponent.
local function whole(n)
  return string.format('%.0f', n)
end
