// Numbers come deflated, as differences from the number before, with their bytes in planes.

const ABSENT = -(2 ** 31);

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** `Numbers` is the typed array of which they were made. */
async function inflated(base64, Numbers) {
  const stream = new Response(bytesOf(base64)).body.pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = Numbers.BYTES_PER_ELEMENT;
  const numbers = new Numbers(planes.length / size);
  for (let i = 0, sum = 0; i < numbers.length; i++) {
    for (let byte = 0; byte < size; byte++) sum = (sum + (planes[byte * numbers.length + i] << (8 * byte))) | 0;
    numbers[i] = sum;
  }
  return numbers;
}

/** Nested lists of the packed shape, with null for NaN. */
async function unpacked({ packed, shape: [steps, ...rest], exponents }) {
  const numbers = await inflated(packed, Int32Array);
  const nested = (flat, [, ...inner]) => {
    const size = inner.reduce((a, b) => a * b, 1);
    if (!inner.length) return flat;
    return Array.from({ length: flat.length / size }, (_, at) => nested(flat.slice(at * size, (at + 1) * size), inner));
  };
  const powers = exponents.map((exponent) => 10 ** Math.abs(exponent));
  return Array.from({ length: steps }, (_, step) => {
    const values = powers.map((power, column) => {
      const whole = numbers[column * steps + step];
      if (whole === ABSENT) return null;
      return exponents[column] < 0 ? whole / power : whole * power;
    });
    return rest.length ? nested(values, rest) : values[0];
  });
}

async function unpack(episode) {
  const names = Object.keys(episode).filter((name) => episode[name]?.packed !== undefined);
  const values = await Promise.all(names.map((name) => unpacked(episode[name])));
  names.forEach((name, at) => (episode[name] = values[at]));
}
