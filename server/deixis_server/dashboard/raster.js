/** Fills polygons with a depth buffer. If they were only sorted by distance, a rug would cover a table's legs. */

export class Raster {
  canvas = new OffscreenCanvas(1, 1);
  #image = new ImageData(1, 1);
  #pixels = new Uint32Array(1);
  #nearness = new Float32Array(1);

  /** @param {number} width @param {number} height */
  clear(width, height) {
    if (width !== this.#image.width || height !== this.#image.height) {
      Object.assign(this.canvas, { width, height });
      this.#image = new ImageData(width, height);
      this.#pixels = new Uint32Array(this.#image.data.buffer);
      this.#nearness = new Float32Array(width * height);
    }
    this.#pixels.fill(0);
    this.#nearness.fill(0);
  }

  /**
   * Fills a convex polygon. `scale` is proportional to 1 / depth, so it can be interpolated across the screen.
   * @param {{x: number, y: number, scale: number}[]} corners @param {number} zoom @param {number[]} rgb
   */
  fill(corners, zoom, [red, green, blue]) {
    const { width, height } = this.#image;
    const [pixels, nearness] = [this.#pixels, this.#nearness];
    const colour = (255 << 24) | (blue << 16) | (green << 8) | red;
    const heights = corners.map(({ y }) => y * zoom);
    const end = Math.min(height, Math.max(...heights));
    for (let row = Math.max(0, Math.ceil(Math.min(...heights))); row < end; row++) {
      let left = Infinity, right = -Infinity, atLeft = 0, atRight = 0;
      for (let from = corners.length - 1, to = 0; to < corners.length; from = to++) {
        if (heights[from] <= row === heights[to] <= row) continue;
        const share = (row - heights[from]) / (heights[to] - heights[from]);
        const x = zoom * (corners[from].x + share * (corners[to].x - corners[from].x));
        const near = corners[from].scale + share * (corners[to].scale - corners[from].scale);
        if (x < left) (left = x), (atLeft = near);
        if (x > right) (right = x), (atRight = near);
      }
      const slope = (atRight - atLeft) / (right - left);
      const first = Math.max(0, Math.ceil(left));
      const last = row * width + Math.min(width, Math.ceil(right));
      for (let at = row * width + first, near = atLeft + slope * (first - left); at < last; at++, near += slope) {
        if (near <= nearness[at]) continue;
        nearness[at] = near;
        pixels[at] = colour;
      }
    }
  }

  finish() {
    this.canvas.getContext("2d")?.putImageData(this.#image, 0, 0);
  }
}
