// The graph's panel: what clicks and keys do there, and how it follows the selection.

import { painter } from "../canvas.js";
import { byId, element, onKeys } from "../dom.js";
import { kernelTip, nodeTip } from "../panels/tips.js";
import { costOf } from "../report.js";
import { ROW_HEIGHT } from "./boxes.js";
import { Camera, DETAILED } from "./camera.js";
import { followGestures } from "./gestures.js";
import { layOut, layersBetween } from "./layout.js";
import { showMinimap } from "./minimap.js";
import { paintGraph } from "./paint.js";
import { rowTop } from "./paint_box.js";

const ZOOM_STEP = 1.6;
const PAN_STEP = 120;

export function showGraph(report, drawing, selection) {
  const [canvas, layout] = [byId("graph"), layOut(drawing)];
  const camera = new Camera(layout);
  const highest = report.kernels.reduce((most, kernel) => Math.max(most, costOf(kernel)), 0);
  const scene = { report, drawing, layout, camera, selection, heatOf: (kernel) => costOf(kernel) / highest || 0 };
  const minimap = showMinimap(scene, () => repaint());

  // A notebook may load the page while it has no size, so the first view waits for the first paint.
  let isFirstPaint = true;
  const repaint = painter(canvas, (context, width, height) => {
    camera.resize(width, height);
    if (isFirstPaint) {
      camera.zoomBy(0);
      revealSelection(scene, true);
      isFirstPaint = false;
    }
    paintGraph(context, scene);
    minimap.repaintFrame();
  });
  selection.listen((origin) => {
    if (origin === "query") minimap.repaintBoxes();
    else if (origin !== "graph" && !isFirstPaint) revealSelection(scene, selection.nodes.size > 0);
    repaint();
  });

  followGestures(canvas, camera, {
    moved: repaint,
    describe: (point) => tipOf(hitAt(scene, point)),
    clicked(point, isDouble) {
      const { box, node, boundary } = hitAt(scene, point);
      const id = node?.id ?? boundary?.node ?? null;
      selection.choose(box?.kernel, id === null ? [] : [id], "graph");
      if (isDouble && box) camera.reveal(box, true);
    },
  });
  listenToKeys(canvas, scene, repaint);
}

function listenToKeys(canvas, scene, repaint) {
  const { camera, selection } = scene;
  const zoomBy = (factor) => () => {
    camera.zoomBy(factor);
    if (factor === 0) camera.moveTo(0, 0);
    repaint();
  };
  const arrow = (right, down) => (event) => {
    if (event.shiftKey) camera.pan(right * PAN_STEP, down * PAN_STEP);
    else selection.choose(neighbour(scene, right, down));
    repaint();
  };
  const [closer, further, all] = [ZOOM_STEP, 1 / ZOOM_STEP, 0].map(zoomBy);
  byId("closer").addEventListener("click", closer);
  byId("further").addEventListener("click", further);
  byId("all").addEventListener("click", all);
  onKeys(canvas, {
    ArrowLeft: arrow(-1, 0),
    ArrowRight: arrow(1, 0),
    ArrowUp: arrow(0, -1),
    ArrowDown: arrow(0, 1),
    Enter() {
      revealSelection(scene, true);
      repaint();
    },
    "+": closer,
    "=": closer,
    "-": further,
    0: all,
  });
}

/** The next kernel in the layer; or the nearest in the next layer that has any, a linked one if possible. */
function neighbour({ drawing, layout, selection }, right, down) {
  const box = drawing.boxes[selection.kernel?.id];
  if (!box) return null;
  const linked = new Set([...box.entering.map(({ from }) => from), ...box.leaving.map(({ to }) => to)]);
  const distance = (other) => Math.abs(other.x - box.x) + (down === 0 || linked.has(other) ? 0 : layout.width);
  for (let layer = box.layer + down; layout.layers[layer]; layer += down) {
    const beyond = layout.layers[layer].boxes.filter(({ kernel, x }) => kernel && (down || (x - box.x) * right > 0));
    if (beyond.length > 0 || down === 0) return beyond.sort((a, b) => distance(a) - distance(b))[0]?.kernel;
  }
  return null;
}

function revealSelection({ drawing, camera, selection }, closely) {
  const chosen = drawing.boxes[selection.kernel?.id];
  const row = chosen?.ops.findIndex(({ id }) => selection.nodes.has(id)) ?? -1;
  const [first] = selection.nodes;
  const isLoaded = chosen?.loaded.some(({ id }) => id === first);
  const box = (row < 0 && !isLoaded && drawing.boxesOfNode.get(first)?.[0]) || chosen;
  if (!box) return;
  const isTall = box.height * Math.max(camera.zoom, DETAILED) > camera.height / 2;
  camera.reveal(row >= 0 && isTall ? { ...box, y: box.y + rowTop(row), height: ROW_HEIGHT } : box, closely);
}

/** The box at a point of the screen, and its row there. A box of less than a pixel is hit from nearby. */
function hitAt({ camera, layout }, point) {
  const { x, y } = camera.pointAt(point);
  const reach = 1 / camera.zoom;
  const holds = (box) => x >= box.x && x <= box.x + box.width && y >= box.y - reach && y <= box.y + box.height + reach;
  const box = layersBetween(layout.layers, y - reach, y + reach)
    .flatMap(({ boxes }) => boxes)
    .find(holds);
  if (!box?.kernel || camera.zoom < DETAILED) return { box, node: box?.node };
  const row = Math.floor((y - box.y - rowTop(0)) / ROW_HEIGHT);
  return { box, node: box.ops[row], boundary: box.kernel.outgoing[row - box.ops.length] };
}

function tipOf({ box, node, boundary }) {
  if (boundary) return [element("div", boundary.text)];
  return node ? nodeTip(node) : box && kernelTip(box.kernel);
}
