-- Records one visit, if both limiters allow it. KEYS[3] and KEYS[4] are the space's and the visitor's ring.
-- ARGV: visitor, name, time, number of the current sub-window, space limit, visitor limit.

-- A ring is its total, then (sub-window, count) pairs, newest first. It covers the current sub-window
-- and the ten before it, so no 60 seconds hold more than the limit. Returns the ring with one more, or nil.
local function take(ring, now, limit)
  if not ring then return struct.pack('<I4I4I4', 1, now, 1) end
  local total, newest, count = struct.unpack('<I4I4I4', ring)
  if newest >= now then
    return total < limit and struct.pack('<I4I4I4', total + 1, newest, count + 1) .. ring:sub(13)
  end
  local size = #ring
  while size > 4 do
    local oldest, expired = struct.unpack('<I4I4', ring, size - 7)
    if oldest >= now - 10 then break end
    total, size = total - expired, size - 8
  end
  return total < limit and struct.pack('<I4I4I4', total + 1, now, 1) .. ring:sub(5, size)
end

local now = tonumber(ARGV[4])
local rings = redis.call('MGET', KEYS[3], KEYS[4])
local space, visitor = take(rings[1], now, tonumber(ARGV[5])), take(rings[2], now, tonumber(ARGV[6]))
if not (space and visitor) then return 0 end
redis.call('SET', KEYS[3], space, 'EX', '66')
redis.call('SET', KEYS[4], visitor, 'EX', '66')
put(ARGV[1], ARGV[2], ARGV[3])
return 1
