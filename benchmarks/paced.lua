-- For wrk with one thread: POST each line of a file in turn, at a fixed rate while a connection is
-- free. After "--" come the file and the rate. It needs a wrk that was built with LuaJIT.
local ffi = require("ffi")
ffi.cdef("typedef struct { long s; int us, padding; } moment; int gettimeofday(moment *, void *);")
local moment = ffi.new("moment")
local start, due, interval
local head, tails, sent = nil, {}, 0
replies = {} -- each status, and then its microseconds

local function now()
  ffi.C.gettimeofday(moment, nil)
  local time = 1e6 * tonumber(moment.s) + moment.us
  start = start or time
  return time - start
end

function init(arguments)
  head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Request-Id: "
  for body in io.lines(arguments[1]) do
    tails[#tails + 1] = "\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body
  end
  interval = 1e6 / arguments[2]
end

function delay()
  due = (due or now()) + interval
  return math.max((due - now()) / 1000, 0)
end

-- wrk does not say which request a reply is for, so the time of sending goes there and back.
function request()
  sent = sent + 1
  return head .. now() .. tails[sent % #tails + 1]
end

function response(status, headers)
  replies[#replies + 1] = status
  replies[#replies + 1] = now() - headers["x-request-id"]
end

function setup(thread)
  worker = thread
end

function done(summary)
  local errors = summary.errors
  print(errors.connect + errors.read + errors.write .. " " .. table.concat(worker:get("replies"), " "))
end
