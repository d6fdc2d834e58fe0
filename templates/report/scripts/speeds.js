// A decoder's tokens/s against the tokens in its cache.

function speedChart(width, { points, top, speedTicks, tokenTicks }) {
  const frame = { left: 50, right: width - 24, top: 10, bottom: 230 };
  const x = linear(points.at(-1).tokens, frame.left, frame.right);
  const y = linear(top, frame.bottom, frame.top);
  const afterPrompt = points.find((point) => point.isAfterPrompt);

  const dot = (point) => {
    const [cx, cy] = [x(point.tokens), y(point.speed)];
    const hasRoom = point === afterPrompt || Math.abs(cx - x(afterPrompt.tokens)) > 48;
    const title = `${point.text} tokens/s with ${point.tokens} tokens in the cache`;
    return [
      svg("circle", { cx, cy, r: 4.5, class: point === afterPrompt ? "own" : "" }, tooltip(title)),
      hasRoom ? label(Math.max(cx, frame.left + 14), cy - 15, "middle on-cold", point.text) : [],
    ];
  };
  return canvas(
    width,
    frame.bottom + 42,
    "Tokens/s against context",
    xAxis(tokenTicks, x, frame),
    yAxis(speedTicks, y, frame),
    svg("polyline", { points: points.map((point) => [x(point.tokens), y(point.speed)]).join(" ") }),
    points.map(dot),
    label((frame.left + frame.right) / 2, frame.bottom + 33, "middle", "Tokens in each user's cache"),
  );
}
