// As other_runtimes.py, for onnxruntime-web:
// node web_runtime.cjs FOLDER FILE.onnx PIXELS SHAPE OUTPUT...
const fs = require("node:fs");

const [folder, file, pixelsFile, shapeText, ...names] = process.argv.slice(2);
const ort = require(require.resolve("onnxruntime-web", { paths: [folder] }));
const shape = JSON.parse(shapeText);
const length = shape.reduce((product, side) => product * side);

async function main() {
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(fs.readFileSync(file), { executionProviders: ["wasm"] });
  const pixels = fs.readFileSync(pixelsFile);
  for (let start = 0; start < pixels.length; start += length) {
    const image = new ort.Tensor("float32", Float32Array.from(pixels.subarray(start, start + length)), shape);
    const found = await session.run({ image });
    console.log(JSON.stringify(names.map((name) => Array.from(found[name].data))));
  }
}

main();
