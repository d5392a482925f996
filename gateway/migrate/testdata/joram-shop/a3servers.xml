<?xml version="1.0"?>
<!DOCTYPE config SYSTEM "a3config.dtd">
<config>
  <property name="Transaction" value="fr.dyade.aaa.util.NTransaction"/>
  <property name="joram.jms.redeliveryDelay" value="5"/>
  <domain name="shops"/>
  <server id="0" name="paris" hostname="localhost">
    <network domain="shops" port="17000"/>
    <service class="org.objectweb.joram.mom.proxies.ConnectionManager" args="boss s3cret"/>
    <service class="org.objectweb.joram.mom.proxies.tcp.TcpProxyService" args="16010"/>
    <service class="org.ow2.joram.mom.amqp.AMQPService" args="5673"/>
  </server>
  <server id="1" name="rome" hostname="rome.example.org">
    <service class="org.objectweb.joram.mom.proxies.ConnectionManager"/>
    <service class="org.example.Clock"/>
  </server>
</config>
