-- For wrk: POST each line of the file named after "--" in turn, as fast as the replies come.
local requests, sent = {}, 0

function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end

function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end

-- Prints the median and the p99 in microseconds, the replies a second, and the failures.
function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local rate = 1e6 * summary.requests / summary.duration
  print(latency:percentile(50), latency:percentile(99), rate, failed)
end
