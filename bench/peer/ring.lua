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
