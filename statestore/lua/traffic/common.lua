-- Shared by the scripts about traffic. The history of calls is a stream whose entries are chunks of lines.
-- An entry's id is the number of its last line, and the hash of totals has the highest number.

local function whole(n)
  return string.format('%.0f', n)
end
