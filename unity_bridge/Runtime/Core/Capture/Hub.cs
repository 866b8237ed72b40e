using System;
using System.IO;
using System.Linq;
using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Net.WebSockets;
using System.Security.Authentication;
using System.Text;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;
using static System.Globalization.CultureInfo;

namespace Deixis.Core
{
    /// <summary>A hub's address and token, and connections to it.</summary>
    /// <remarks>It speaks HTTP itself, because Mono's ClientWebSocket never calls a certificate
    /// callback and so cannot trust the certificate that the hub makes.</remarks>
    sealed class Hub
    {
        const int MostHeaderBytes = 16 << 10, BufferBytes = 16 << 10;

        public readonly string Address;
        readonly Uri uri;
        readonly string token, fingerprint;
        readonly bool encrypts;

        public Hub(string address, string token)
        {
            (Address, this.token) = (address.Trim(), token.Trim());
            string whole = Address.Contains("://") ? Address : "http://" + Address;
            string[] schemes = { "http", "https", "ws", "wss" };
            if (!Uri.TryCreate(whole, UriKind.Absolute, out uri)
                || !schemes.Contains(uri.Scheme) || uri.Host == "" || uri.Port == 0)
                throw new DeixisException(
                    $"'{address}' is not a hub's address. Give one like http://192.168.1.10:8420.");
            if (this.token == "" || this.token.Any(letter => letter < ' ' || letter > '~'))
                throw new DeixisException(
                    "The token is missing or garbled. Set Token, or DEIXIS_TOKEN, to an agent's.");
            fingerprint = Regex.Match(this.token, @"_tls_([0-9a-f]{32})\z").Groups[1].Value;
            // A token that names a certificate never leaves this PC unencrypted.
            bool onThisPc = new[] { "127.0.0.1", "localhost", "::1" }.Contains(uri.DnsSafeHost);
            encrypts = uri.Scheme == "https" || uri.Scheme == "wss" || fingerprint != "" && !onThisPc;
        }

        /// <summary>The connection is closed when `ending` is cancelled, which the caller must do.</summary>
        public async Task<WebSocket> OpenSocket(CancellationToken ending)
        {
            Stream stream = await Connect(ending);
            int status = await Ask(stream, "GET", "agent", Array.Empty<byte>(),
                "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13",
                "Sec-WebSocket-Key: " + Convert.ToBase64String(Guid.NewGuid().ToByteArray()));
            if (status == 401 || status == 403)
                throw new DeixisException("It refused the token. Set Token to an agent's.");
            if (status == 426)
                throw new DeixisException("The hub encrypts its traffic. Make a new token for this PC "
                    + "on the hub's Access page, and set it as Token.");
            if (status != 101) throw new IOException($"it answers with HTTP status {status}");
            return WebSocket.CreateClientWebSocket(
                stream, null, BufferBytes, BufferBytes, Timeout.InfiniteTimeSpan, false,
                WebSocket.CreateClientBuffer(BufferBytes, BufferBytes));
        }

        /// <summary>One request, on a connection of its own.</summary>
        public async Task<(int Status, string Text)> Call(
            string method, string path, byte[] body, CancellationToken stop)
        {
            using var ending = CancellationTokenSource.CreateLinkedTokenSource(stop);
            try
            {
                Stream stream = await Connect(ending.Token);
                int status = await Ask(
                    stream, method, path, body, "Connection: close", $"Content-Length: {body.Length}");
                var text = new char[500];
                int length = status < 400 ? 0 : await new StreamReader(stream).ReadBlockAsync(text, 0, text.Length);
                return (status, new string(text, 0, length));
            }
            finally
            {
                ending.Cancel();
            }
        }

        async Task<Stream> Connect(CancellationToken ending)
        {
            // The hub listens on IPv4 unless it is given an IPv6 address.
            IPAddress address = (await Dns.GetHostAddressesAsync(uri.DnsSafeHost))
                .OrderBy(each => each.AddressFamily != AddressFamily.InterNetwork).First();
            var client = new TcpClient(address.AddressFamily) { NoDelay = true };
            // Mono does not cancel a read or a write that has begun.
            ending.Register(client.Dispose);
            await client.ConnectAsync(address, uri.Port);
            if (!encrypts) return client.GetStream();
            bool isAnothers = false;
            var stream = new SslStream(client.GetStream(), false, (sender, certificate, chain, errors) =>
                fingerprint == "" ? errors == SslPolicyErrors.None : !(isAnothers = certificate == null
                    || !Checksums.Sha256(certificate.GetPublicKey()).StartsWith(fingerprint, StringComparison.Ordinal)));
            try
            {
                await stream.AuthenticateAsClientAsync(uri.DnsSafeHost, null, SslProtocols.Tls12, false);
            }
            catch (Exception) when (isAnothers)
            {
                throw new IOException("its certificate is not the one that the token names; check the "
                    + "address, or make a new token on the hub's Access page");
            }
            return stream;
        }

        /// <summary>Returns the status, and leaves the stream just after the reply's headers.</summary>
        async Task<int> Ask(Stream stream, string method, string path, byte[] body, params string[] headers)
        {
            byte[] head = Encoding.ASCII.GetBytes(
                $"{method} {uri.AbsolutePath.TrimEnd('/')}/api/v1/{path} HTTP/1.1\r\nHost: {uri.Authority}\r\n"
                + $"Authorization: Bearer {token}\r\n{string.Join("\r\n", headers)}\r\n\r\n");
            await stream.WriteAsync(head, 0, head.Length);
            if (body.Length > 0) await stream.WriteAsync(body, 0, body.Length);
            string reply = "";
            for (var one = new byte[1]; !reply.EndsWith("\r\n\r\n", StringComparison.Ordinal); reply += (char)one[0])
                if (reply.Length > MostHeaderBytes || await stream.ReadAsync(one, 0, 1) == 0)
                    throw new IOException("it closed the connection with no answer");
            Match status = Regex.Match(reply, @"^HTTP/1\.[01] ([0-9]{3})");
            if (!status.Success) throw new IOException("it does not speak HTTP");
            return int.Parse(status.Groups[1].Value, InvariantCulture);
        }
    }
}
