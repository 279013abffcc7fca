// The whole graph in a strip, which works as its scroll bar.

import { painter, palette, shade, stroke } from "../canvas.js";
import { byId, onDrag, pointIn } from "../dom.js";
import { colourOf, isFound } from "./paint.js";

const INSET = 4;
/** A drawing that is no larger than this either way needs no map. */
const SMALL_DRAWING = 800;

/** Returns functions that repaint the boxes, and the frame that moves over them. */
export function showMinimap(scene, moved) {
  const { drawing, layout, camera, selection } = scene;
  const [map, frame] = [byId("map"), byId("frame")];
  byId("minimap").hidden = Math.max(layout.width, layout.height) <= SMALL_DRAWING;
  let [across, down] = [1, 1];
  const rectangle = ({ x, y, width, height }, least) => {
    return [INSET + x * across, INSET + y * down, Math.max(width * across, least), Math.max(height * down, least)];
  };
  onDrag(frame, (event) => {
    const [{ x, y }, [left, top, width, height]] = [pointIn(frame, event), rectangle({ ...layout, x: 0, y: 0 }, 1)];
    camera.moveTo(((x - left) / width) * layout.width, ((y - top) / height) * layout.height);
    moved();
  });

  const repaintBoxes = painter(map, (context, width, height) => {
    [across, down] = [(width - 2 * INSET) / layout.width, (height - 2 * INSET) / layout.height];
    for (const box of drawing.boxes.filter(({ kernel }) => kernel)) {
      context.globalAlpha = selection.found ? 0.15 : 0.3 + 0.7 * scene.heatOf(box.kernel);
      context.fillStyle = colourOf(box);
      context.fillRect(...rectangle(box, 1));
    }
    [context.globalAlpha, context.fillStyle] = [1, palette.found];
    for (const box of drawing.boxes) if (isFound(box, selection)) context.fillRect(...rectangle(box, 3));
  });
  const repaintFrame = painter(frame, (context) => {
    const chosen = drawing.boxes[selection.kernel?.id];
    if (chosen) shade(context, palette.accent, 1, () => context.rect(...rectangle(chosen, 3)));
    const [from, to] = [camera.pointAt({ x: 0, y: 0 }), camera.pointAt({ x: camera.width, y: camera.height })];
    const [x, y] = [Math.max(from.x, 0), Math.max(from.y, 0)];
    const view = { x, y, width: Math.min(to.x, layout.width) - x, height: Math.min(to.y, layout.height) - y };
    const [left, top, width, height] = rectangle(view, 2);
    const outline = () => context.roundRect(left - 2, top - 2, width + 4, height + 4, 3);
    shade(context, palette.ink, 0.06, outline);
    stroke(context, palette.muted, 1, outline);
  });
  return { repaintBoxes, repaintFrame };
}
