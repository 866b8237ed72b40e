using System;
using System.Linq;
using System.Net.Http;
using System.Net.WebSockets;
using System.Threading;

namespace Deixis.Core
{
    /// <summary>A hub's address and token. A lab PC's web proxy does not reach the lab.</summary>
    sealed class Hub
    {
        public readonly string Address;
        readonly string api, authorization;

        public Hub(string address, string token)
        {
            Address = address.Trim();
            string whole = Address.Contains("://") ? Address : "http://" + Address;
            string[] schemes = { "http", "https", "ws", "wss" };
            if (!Uri.TryCreate(whole, UriKind.Absolute, out Uri uri)
                || !schemes.Contains(uri.Scheme) || uri.Host == "" || uri.Port == 0)
                throw new DeixisException(
                    $"'{address}' is not a hub's address. Give one like http://192.168.1.10:8420.");
            if (token.Trim() == "" || token.Trim().Any(letter => letter < ' ' || letter > '~'))
                throw new DeixisException(
                    "The token is missing or garbled. Set Token, or DEIXIS_TOKEN, to the hub's.");
            string scheme = uri.Scheme.Replace("ws", "http");
            api = $"{scheme}://{uri.Authority}{uri.AbsolutePath.TrimEnd('/')}/api/v1/";
            authorization = "Bearer " + token.Trim();
        }

        public Uri SocketUri => new Uri("ws" + api.Substring("http".Length) + "agent");

        public ClientWebSocket NewSocket()
        {
            var socket = new ClientWebSocket();
            socket.Options.Proxy = null;
            socket.Options.SetRequestHeader("Authorization", authorization);
            return socket;
        }

        public HttpClient NewClient()
        {
            var handler = new HttpClientHandler { UseProxy = false, AllowAutoRedirect = false };
            var client = new HttpClient(handler) { BaseAddress = new Uri(api) };
            client.Timeout = Timeout.InfiniteTimeSpan;
            client.DefaultRequestHeaders.TryAddWithoutValidation("Authorization", authorization);
            return client;
        }
    }
}
