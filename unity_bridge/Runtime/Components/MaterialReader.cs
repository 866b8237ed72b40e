using System;
using System.Collections.Generic;
using System.Linq;
using Deixis.Core;
using UnityEngine;
using UnityEngine.Rendering;

namespace Deixis
{
    /// <summary>Base colours and textures, by the names that the usual shaders give them.</summary>
    sealed class MaterialReader
    {
        const float InvisibleAlpha = 0.1f;
        static readonly string[] Colours = { "_BaseColor", "_Color", "baseColorFactor" };
        static readonly string[] Textures = { "_BaseMap", "_BaseColorMap", "_MainTex", "baseColorTexture" };
        // Models often carry vertex colours that these shaders never show.
        static readonly string[] StockShaders =
        {
            "Standard", "Legacy Shaders/", "Mobile/", "Unlit/", "Universal Render Pipeline/", "HDRP/",
        };

        readonly int longestPx;
        readonly Dictionary<Texture, Picture> pictures = new Dictionary<Texture, Picture>();

        public MaterialReader(int longestPx) => this.longestPx = Math.Max(1, longestPx);

        /// <summary>
        /// The hub draws everything opaque, so clear glass and helper surfaces are left out.
        /// </summary>
        public static bool IsVisible(Material material) => material != null
            && (material.renderQueue <= (int)RenderQueue.GeometryLast || Tint(material).a >= InvisibleAlpha);

        public static Vec Colour(Material material)
        {
            Color tint = Tint(material);
            return new Vec(tint.r, tint.g, tint.b);
        }

        public static Texture Texture(Material material) =>
            First(material, Textures) is string name ? material.GetTexture(name) : null;

        public Paint Read(Material material)
        {
            string shader = material.shader.name;
            var paint = new Paint
            {
                Colour = Colour(material),
                UsesVertexColours =
                    !StockShaders.Any(stock => shader.StartsWith(stock, StringComparison.Ordinal)),
                VertexColoursAreSrgb = QualitySettings.activeColorSpace == ColorSpace.Gamma,
            };
            Texture texture = Texture(material);
            if (texture == null || texture.dimension != TextureDimension.Tex2D) return paint;
            if (!pictures.TryGetValue(texture, out paint.Texture))
                pictures.Add(texture, paint.Texture = Copy(texture));
            string name = First(material, Textures);
            Vector2 tiling = material.GetTextureScale(name), offset = material.GetTextureOffset(name);
            (paint.Tiling, paint.Offset) = ((tiling.x, tiling.y), (offset.x, offset.y));
            return paint;
        }

        static Color Tint(Material material) =>
            First(material, Colours) is string name ? material.GetColor(name) : Color.white;

        static string First(Material material, string[] names)
        {
            foreach (string name in names)
                if (material.HasProperty(name)) return name;
            return null;
        }

        /// <summary>
        /// Copies a texture by drawing it, which also works if it is compressed or unreadable.
        /// </summary>
        Picture Copy(Texture texture)
        {
            double scale = Math.Min(1, (double)longestPx / Math.Max(texture.width, texture.height));
            int width = Math.Max(1, (int)Math.Round(texture.width * scale));
            int height = Math.Max(1, (int)Math.Round(texture.height * scale));
            RenderTexture before = RenderTexture.active;
            RenderTexture target = RenderTexture.GetTemporary(
                width, height, 0, RenderTextureFormat.ARGB32, RenderTextureReadWrite.sRGB);
            var copy = new Texture2D(width, height, TextureFormat.RGB24, false);
            try
            {
                Graphics.Blit(texture, target);
                RenderTexture.active = target;
                copy.ReadPixels(new Rect(0, 0, width, height), 0, 0, false);
                return new Picture(width, height, copy.GetRawTextureData());
            }
            finally
            {
                RenderTexture.active = before;
                RenderTexture.ReleaseTemporary(target);
                UnityEngine.Object.Destroy(copy);
            }
        }
    }
}
