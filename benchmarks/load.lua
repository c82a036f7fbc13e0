-- Sends the lines of a file in turn, each as the body of a POST.
local requests, position = {}, 0

function init(args)
  for line in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, line)
  end
end

function request()
  position = position % #requests + 1
  return requests[position]
end

function done(summary, latency)
  local e = summary.errors
  print(summary.requests, e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99))
end
